import { stringify } from 'yaml';
import { loadBuiltinConfig } from '../../src/config/load.js';
import { DEFAULT_FILE_BYTES } from '../../src/files/read.js';
import { startBuiltin } from '../../src/plugins/host.js';
import { toUserInfo } from '../../src/sdk/answers.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { createLog } from '../../src/support/log.js';
import { onCleanup, tempDir } from './cleanup.js';

const BLANK_RESOURCE = {
  verb: '',
  apiGroup: '',
  apiVersion: '',
  resource: '',
  subresource: '',
  namespace: '',
  name: '',
  fieldSelector: [],
  labelSelector: [],
};

/** An AuthorizeRequest. Attributes with a `path` are those of a non-resource request. */
export function authorizeRequest(identity, attributes) {
  const user = toUserInfo(typeof identity === 'string' ? { username: identity } : identity);
  return {
    requestId: 'test',
    user,
    ...('path' in attributes ? { nonResource: attributes } : { resource: { ...BLANK_RESOURCE, ...attributes } }),
  };
}

/** Runs a built-in in the test's own process, in a folder with these files. */
export async function runBuiltin(name, config, { files = {}, dir = tempDir(), ...environment } = {}) {
  const write = (more) =>
    writeFiles(
      dir,
      Object.fromEntries(
        Object.entries(more).map(([file, content]) => [
          file,
          typeof content === 'string' ? content : stringify(content),
        ]),
      ),
    );
  await write({ ...files, 'plugin-config.yaml': config });
  const logs = [];
  const log = createLog('debug', { write: (line) => logs.push(JSON.parse(line)) });
  const configured = await loadBuiltinConfig(name, `${dir}/plugin-config.yaml`);
  const running = await startBuiltin(name, configured, {
    log,
    kubernetes: {},
    maxFileBytes: DEFAULT_FILE_BYTES,
    offline: false,
    inProcess: true,
    ...environment,
  });
  onCleanup(() => running.stop());
  const { calls } = running;
  const options = () => ({ timeoutMs: 10_000, cancellation: new Cancellation() });
  return {
    ...running,
    dir,
    write,
    logs,
    state: running.plugin.state,
    authenticate: (token, audiences = [], more = {}) =>
      calls.authenticate({ requestId: 'test', token, audiences, ...more }, options()),
    enrich: (lookup) =>
      calls.enrich({ requestId: 'test', user: toUserInfo({ username: lookup }), lookup, username: lookup }, options()),
    authorize: (identity, attributes) => calls.authorize(authorizeRequest(identity, attributes), options()),
    sign: (request) => calls.sign(request, options()),
  };
}
