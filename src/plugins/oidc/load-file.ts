import { ParseMemo } from '../../workers/parse-memo.js';
import { createLoadPacer, type NamedText } from '../../workers/parse.js';
import { loadSettings } from '../../workers/settings-file.js';
import { CostlyParts } from './costly-parts.js';
import { fileSchema } from './file-schema.js';
import { readIssuers } from './file.js';
import type { OidcSettings } from './settings.js';

type Loaded = OidcSettings & { warnings: string[] };

const memo = new ParseMemo<Loaded>();

/** Reads an AuthenticationConfiguration without holding up reviews. */
export function loadFile(file: NamedText, signal: AbortSignal): Promise<Loaded> {
  return memo.obtain(file, async (revision) => {
    const yaml = await loadSettings(file, signal);
    const parts = new CostlyParts();
    await parts.prepare(yaml.parse(fileSchema).jwt, createLoadPacer(file.name, signal));
    const warnings: string[] = [];
    return { issuers: readIssuers(yaml, (warning) => warnings.push(warning), parts), revision, warnings };
  });
}
