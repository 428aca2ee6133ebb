import { resourceAttributes } from '../../src/kubernetes/model/target.js';

/** The attributes of `VERB /path`, or of `VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAME] [in NAMESPACE]`. */
export function ask(text) {
  const [what, namespace] = text.split(' in ');
  const [verb, target, name] = what.split(' ');
  if (target.startsWith('/')) return { nonResource: { verb, path: target } };
  const [type, subresource] = target.split('/');
  const [resource, apiGroup] = type.split(/\.(.*)/);
  return { resource: resourceAttributes({ verb, resource, apiGroup, subresource, name, namespace }) };
}
