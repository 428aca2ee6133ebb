import { cleanText } from './text.js';

const MAX_CELL_BYTES = 4096;

/** Aligned columns, as kubectl prints them. An empty cell shows as "-". */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map((cell) => cleanText(cell, MAX_CELL_BYTES) || '-'));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('   ')
        .trimEnd(),
    )
    .join('\n');
}
