/** One request as the words of a kubectl command, quoted for bash. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { USUAL } from './model/request-classes.js';

/** The reader has to choose an object that exists. */
const SOME_NAME = '"$NAME"';

const STAND_IN = new RegExp(`(?<![\\w.:-])${USUAL.name}(?![\\w.:-])`, 'g');

export function quote(text: string): string {
  if (text === USUAL.name) return SOME_NAME;
  const quoted = `'${text.replaceAll("'", `'\\''`).replace(STAND_IN, () => `'${SOME_NAME}'`)}'`;
  return /^'[\w@%+=:,./-]+'$/.test(quoted) ? text : quoted;
}

export const json = (value: unknown): string => quote(JSON.stringify(value));

export function pathOf(
  { apiGroup, resource, subresource, namespace, name }: ResourceAttributes,
  withName: boolean = true,
): string {
  const place = namespace && resource !== 'namespaces' ? `/namespaces/${namespace}` : '';
  const rest = withName ? [name, subresource].filter(Boolean) : [];
  return [`${apiGroup ? `/apis/${apiGroup}` : '/api'}/v1${place}`, resource, ...rest].join('/');
}

/** The words after `kubectl` that make this very request. A write changes nothing where the apiserver has a way to say so. */
export function plainWords(asked: ResourceAttributes, hasDiscovery: boolean): string {
  const { verb, apiGroup, resource, subresource, namespace, name } = asked;
  const place = namespace
    ? resource === 'namespaces'
      ? ''
      : ` -n ${quote(namespace)}`
    : /^(list|watch)$/.test(verb)
      ? ' -A'
      : '';
  const type = quote(apiGroup ? `${resource}.${apiGroup}` : resource);
  const object = `${type} ${quote(name)}${place}`;
  const part = subresource && ` --subresource ${quote(subresource)}`;
  const selector = name && `fieldSelector=metadata.name%3D${name}`;
  const isExec = resource === 'pods' && subresource === 'exec';
  if (isExec && (verb === 'get' || verb === 'create')) return `exec ${quote(name)}${place} -- id`;
  if (verb === 'list' && hasDiscovery)
    return `get ${type}${place}${name && ` --field-selector ${quote(`metadata.name=${name}`)}`} -o yaml`;
  if (verb === 'list') return `get --raw ${quote(`${pathOf(asked, false)}${selector && `?${selector}`}`)}`;
  if (verb === 'watch')
    return `get --raw ${quote(`${pathOf(asked, false)}?watch=1&resourceVersion=0&timeoutSeconds=2${selector && `&${selector}`}`)}`;
  if (verb === 'get')
    return hasDiscovery && !subresource ? `get ${object} -o yaml` : `get --raw ${quote(pathOf(asked))}`;
  // kubectl patch reads the object first, and a server-side apply does not.
  if (verb === 'patch' && resource === 'secrets' && apiGroup === '') {
    const manifest = { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace } };
    return `apply --server-side --dry-run=server -o yaml -f - <<< ${json(manifest)}`;
  }
  if (verb === 'patch') return `patch ${object}${part} --type merge -p '{}' --dry-run=server -o yaml`;
  if (verb === 'deletecollection') return `delete --raw ${quote(`${pathOf(asked, false)}?dryRun=All`)}`;
  if (verb === 'delete') return `delete --raw ${quote(`${pathOf(asked)}?dryRun=All&propagationPolicy=Foreground`)}`;
  const target = quote(
    `${apiGroup ? `${resource}.${apiGroup}` : resource}${name && name !== USUAL.name ? `/${name}` : ''}`,
  );
  return `auth can-i ${quote(verb)} ${target}${part}${place || ' -A'}`;
}
