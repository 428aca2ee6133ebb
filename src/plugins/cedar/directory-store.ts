import { readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { readText } from '../../files/read.js';
import { blameInput, messageOf, UserError } from '../../support/errors.js';
import { createLoadPacer } from '../../workers/parse.js';
import type { BuiltinHost } from '../builtin.js';
import { compile, type PolicySource } from './compile.js';
import type { Tier } from './tier.js';

const KIND = 'cedar';

interface Snapshot {
  /** The last good content of each file. */
  sources: Map<string, PolicySource>;
  /** By the path of a file, or of the directory. */
  problems: Map<string, string>;
}

/** Hidden names are editors' scratch files, and the kubelet's own entries in a ConfigMap mount. */
export async function listFiles(directory: string): Promise<string[]> {
  const names = await readdir(directory).catch((error: unknown) => {
    throw new UserError(`${directory}: cannot be listed (${messageOf(error)}); create it or correct the path`);
  });
  return names.filter((name) => /^[^.].*\.cedar$/is.test(name)).map((name) => join(directory, name));
}

async function load(
  directory: string,
  last: Snapshot['sources'],
  host: BuiltinHost,
  doneReading: () => Promise<void>,
): Promise<Snapshot> {
  const { sources, problems }: Snapshot = { sources: new Map(), problems: new Map() };
  const files = await listFiles(directory).catch((error: unknown) => void problems.set(directory, messageOf(error)));
  const texts = new Map<string, string>();
  for (const origin of files ?? []) {
    try {
      const text = await readText(origin, host.maxFileBytes);
      // The copy that is held anyway, if it is the same.
      const previous = last.get(origin)?.text;
      texts.set(origin, text === previous ? previous : text);
    } catch (error) {
      problems.set(origin, messageOf(error));
    }
  }
  await doneReading();
  const pace = createLoadPacer(directory, host.signal);
  for (const [origin, text] of texts) {
    await pace();
    try {
      const options = { origin, label: basename(origin), previous: last.get(origin), signal: host.signal };
      sources.set(origin, await compile(text, options));
    } catch (error) {
      // A temporary failure fails the whole load, which the reloader then tries again.
      problems.set(origin, blameInput(error, host.signal));
    }
  }
  // Deletions wait too: the broken file may be a deleted one under a new name.
  return { sources: problems.size > 0 ? new Map([...last, ...sources]) : sources, problems };
}

/** Keeps `tier` in step with a directory. It first loads when every file does. */
export async function followDirectory(directory: string, tier: Tier, host: BuiltinHost): Promise<void> {
  const { reloader, log } = host;
  let current: Snapshot = { sources: new Map(), problems: new Map() };
  const report = ({ sources, problems }: Snapshot): void => {
    const warnings = [...sources.values()].flatMap((source) => source.warnings);
    if (problems.size === 0 && [...sources.values()].every(({ policies }) => policies.length === 0)) {
      warnings.push(`${directory}: has no policies, so it permits and forbids nothing; policy files end in .cedar`);
    }
    reloader.setWarnings(directory, warnings);
    for (const path of current.problems.keys()) if (!problems.has(path)) reloader.setProblem(path, undefined);
    for (const [path, problem] of problems) {
      if (problem === current.problems.get(path)) continue;
      if (tier.revision === undefined) {
        log.error(problem);
        reloader.setProblem(path, problem);
      } else {
        reloader.report(KIND, path, problem);
      }
    }
  };
  await reloader.watch({
    kind: KIND,
    paths: () => listFiles(directory),
    load: (_, doneReading) => load(directory, current.sources, host, doneReading),
    async apply(next) {
      if (tier.revision !== undefined || next.problems.size === 0) {
        await tier.replace([...next.sources.keys()].sort().flatMap((file) => next.sources.get(file) ?? []));
      }
      report(next);
      current = next;
    },
  });
}
