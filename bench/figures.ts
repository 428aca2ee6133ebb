export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[Math.floor((sorted.length - 1) / 2)] ?? NaN) + (sorted[Math.floor(sorted.length / 2)] ?? NaN)) / 2;
}

export function format(value: number, digits: number = 0): string {
  return value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** The median, with the range. */
export function spread(values: readonly number[], digits: number = 0): string {
  return `${format(median(values), digits)} (${format(Math.min(...values), digits)}–${format(Math.max(...values), digits)})`;
}

/** Round by round, so that a drift of the machine cancels. */
export function ratios(values: readonly number[], bases: readonly number[]): number[] {
  return values.map((value, round) => value / (bases[round] ?? NaN));
}

export function markdownTable(head: readonly string[], rows: readonly (readonly string[])[]): string {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

export interface Bar {
  label: string;
  /** Access reviews, then token reviews. */
  ratios: number[][];
}

/** Bars for the medians, and lines for the ranges. */
export function renderChart(bars: readonly Bar[]): string {
  const [left, width, rowHeight, top] = [170, 545, 40, 56];
  const unit = width / Math.max(...bars.flatMap((bar) => bar.ratios.flat()));
  const colours = ['#2563eb', '#d97706'];
  const bottom = top + bars.length * rowHeight;
  const x = (ratio: number): number => Math.round(left + ratio * unit);
  const rows = bars.flatMap(({ label, ratios: kinds }, row) => [
    `<text x="${left - 10}" y="${top + row * rowHeight + 19}" text-anchor="end">${label.replaceAll('`', '')}</text>`,
    ...kinds.map((values, kind) => {
      const y = top + row * rowHeight + kind * 15;
      const [low, high] = [x(Math.min(...values)), x(Math.max(...values))];
      return `<rect x="${left}" y="${y}" width="${x(median(values)) - left}" height="13" fill="${colours[kind]}"/><path d="M${low} ${y + 6.5}H${high}" stroke="#111"/><text x="${high + 5}" y="${y + 11}" font-size="11">${format(median(values), 2)}</text>`;
    }),
  ]);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="${bottom + 8}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="${left}" y="20" font-weight="bold">Reviews a second, as a ratio to the Go baseline</text>
<text x="${left}" y="40" fill="${colours[0]}">■ SubjectAccessReview</text><text x="${left + 170}" y="40" fill="${colours[1]}">■ TokenReview</text>
<path d="M${x(1)} ${top - 6}V${bottom}" stroke="#bbb" stroke-dasharray="3"/>
${rows.join('\n')}
</svg>
`;
}
