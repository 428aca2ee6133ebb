import { readOptionalText } from '../../files/read.js';
import { createLoadPacer } from '../../workers/parse.js';
import { Advice } from './advice.js';
import { buildTable, type Backend, type BackendHost } from './backend.js';
import { loadDocument } from './documents.js';

/** The DynamicFile back end: JSON, in force whole or not at all. */
export async function watchDynamicFile(path: string, byUserId: boolean, host: BackendHost): Promise<Backend> {
  const backend: Backend = { table: undefined, revision: '' };
  await host.reloader.watch({
    kind: 'aws-dynamic-file',
    paths: [path],
    async load(_, doneReading) {
      const advice = new Advice(host, path);
      const text = await readOptionalText(path, host.maxFileBytes);
      if (text === undefined) advice.warn(`${path}: no such file, so it maps nobody`);
      await doneReading();
      const kind = byUserId ? 'dynamic by user id' : 'dynamic';
      const document = await loadDocument({ name: path, text: text ?? '', kind }, host.signal);
      const matching = { ...host.matching, canonicalize: true };
      const table = await buildTable([document], matching, advice, createLoadPacer(path, host.signal));
      return { advice, table, revision: document.revision, documents: [document] };
    },
    apply({ advice, ...loaded }) {
      Object.assign(backend, loaded);
      host.onChange(advice);
    },
  });
  return backend;
}
