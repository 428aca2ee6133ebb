import { readOptionalText } from '../../files/read.js';
import { revisionOf } from '../../files/revision.js';
import { Advice } from './advice.js';
import { buildTable, listsOf, type Backend, type BackendHost } from './backend.js';
import { Field } from './field.js';
import { LIST_KEYS } from './mapping.js';
import { adviseOnKey } from './server-config.js';

/** The DynamicFile back end: JSON, in force whole or not at all. */
export async function watchDynamicFile(path: string, byUserId: boolean, host: BackendHost): Promise<Backend> {
  const backend: Backend = { table: undefined, revision: '' };
  await host.reloader.watch({
    kind: 'aws-dynamic-file',
    paths: [path],
    async load() {
      const advice = new Advice(host, path);
      const text = await readOptionalText(path, host.maxFileBytes);
      if (text === undefined) advice.warn(`${path}: no such file, so it maps nobody`);
      const root = Field.fromJson(path, text ?? '');
      for (const key of root.otherKeys([...LIST_KEYS, 'Version', 'LastUpdatedDateTime'])) {
        advice.warn(root.get(key).describe(adviseOnKey(key)));
      }
      const dialect = { sso: false, byUserId, strict: true, validArns: false };
      const table = buildTable(listsOf(root), dialect, { ...host.matching, canonicalize: true }, advice);
      return { advice, table, revision: revisionOf(text ?? '') };
    },
    apply({ advice, ...loaded }) {
      Object.assign(backend, loaded);
      host.onChange(advice);
    },
  });
  return backend;
}
