import { isAlias, isScalar, parseDocument } from 'yaml';
import type { YamlPath } from './yaml-file.js';

/** The scalar at `path`, from a file that may be broken elsewhere. This parser is slow, but it recovers from errors. */
export function peekYaml(text: string, path: YamlPath): unknown {
  // YAML takes a lone CR as a line break, and the parser does not.
  const document = parseDocument(text.replace(/\r(?!\n)/g, '\n'), { merge: true, logLevel: 'error' });
  const node = document.getIn(path, true);
  return isScalar(node) ? node.value : isAlias(node) ? node.resolve(document)?.toJSON() : undefined;
}
