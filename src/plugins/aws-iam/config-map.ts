import { z } from 'zod';
import { KubeClient } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { messageOf } from '../../support/errors.js';
import { revisionOf } from '../../files/revision.js';
import { Advice } from './advice.js';
import { buildTable, listsOf, type Backend, type BackendHost } from './backend.js';
import { Field } from './field.js';
import { LIST_KEYS } from './mapping.js';
import { adviseOnKey } from './server-config.js';

const NAME = 'aws-auth';
const SOURCE = `ConfigMap kube-system/${NAME}`;
const DIALECT = { sso: true, byUserId: false, strict: false, validArns: false };

const configMap = z.object({ data: z.record(z.string(), z.string()).optional() }).optional();

function parseList(key: string, text: string): Field {
  const field = Field.fromYaml(`${SOURCE} ${key}`, text.trim() === '``' ? '' : text);
  // Throws for anything but a list.
  field.items();
  return field;
}

/** The EKSConfigMap back end. Each key keeps its last good list, so that one typo does not lock out its author. */
export function watchConfigMap(host: BackendHost): Backend {
  const backend: Backend = { table: undefined, revision: '' };
  const lists = listsOf(Field.fromYaml(SOURCE, ''));
  const texts = { mapRoles: '', mapUsers: '', mapAccounts: '' };

  const load = (): void => {
    const advice = new Advice(host, SOURCE);
    const data = configMap.parse(informer.objects.get(NAME))?.data ?? {};
    const problems: string[] = [];
    for (const key of LIST_KEYS) {
      try {
        lists[key] = parseList(key, data[key] ?? '');
        texts[key] = data[key] ?? '';
      } catch (error) {
        problems.push(messageOf(error));
      }
    }
    for (const key of Object.keys(data)) {
      if (!Object.hasOwn(texts, key)) advice.warn(`${SOURCE}: ${JSON.stringify(key)} ${adviseOnKey(key)}`);
    }
    backend.table = buildTable(lists, DIALECT, { ...host.matching, canonicalize: false }, advice);
    backend.revision = revisionOf(...Object.values(texts));
    host.reloader.report(NAME, SOURCE, problems.join('; ') || undefined);
    host.onChange(advice);
  };

  const informer = new Informer({
    client: new KubeClient(NAME, host),
    resource: { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespace: 'kube-system' },
    fieldSelector: `metadata.name=${NAME}`,
    onChange: load,
    onProblem: (problem) => host.reloader.setProblem('watch', problem),
  });
  if (!host.offline) informer.start();
  return backend;
}
