import { Document, isMap, parseAllDocuments, parseDocument, Scalar, visit } from 'yaml';
import { parseYamlDocuments } from '../files/yaml-document.js';
import type { ClusterEntry } from '../net/kubeconfig-file.js';

/** YAML as Kubernetes reads it: version 1.1, where an unquoted `no` or `on` is a boolean. */
const YAML_OPTIONS = { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false } as const;

/** The library writes these as they are, and Kubernetes' reader takes them for line breaks or refuses them. */
const NEEDS_ESCAPE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function toYaml(value: unknown): string {
  const document = new Document(value, YAML_OPTIONS);
  visit(document, {
    Scalar(_, scalar) {
      if (typeof scalar.value === 'string' && scalar.value.match(NEEDS_ESCAPE)) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return document.toString(YAML_OPTIONS).replace(NEEDS_ESCAPE, escape);
}

/** The documents of a manifest that are not empty, such that `toYaml` writes them back with the same meaning. */
export function fromYaml(name: string, text: string): unknown[] {
  // This reader has the limits, and the messages for a file that is not valid.
  parseYamlDocuments(name, text);
  const documents: Document[] = parseAllDocuments(text, YAML_OPTIONS);
  return documents.map((document): unknown => document.toJS({ maxAliasCount: -1 })).filter((data) => data !== null);
}

/** A kubeconfig with one context, which has its cluster's name. */
export function renderContext(name: string, cluster: ClusterEntry, userName: string, user: object): string {
  return toYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name: userName, user }],
    contexts: [{ name, context: { cluster: name, user: userName } }],
    'current-context': name,
  });
}

export interface KubeconfigOptions {
  server: string;
  caFile: string;
  user: { token: string } | { certFile: string; keyFile: string };
}

/** It names the files rather than embed them, so that a renewed certificate is picked up. */
export function renderKubeconfig({ server, caFile, user }: KubeconfigOptions): string {
  const credentials = 'token' in user ? user : { 'client-certificate': user.certFile, 'client-key': user.keyFile };
  return renderContext('default', { server, 'certificate-authority': caFile }, 'default', credentials);
}

/** Gives the first user another certificate, as a path or as PEM to embed. All else stays, comments included. */
export function withClientCertificate(kubeconfig: string, certificate: { file: string } | { pem: string }): string {
  const document = parseDocument(kubeconfig, YAML_OPTIONS);
  const user = document.getIn(['users', 0, 'user']);
  const pair = isMap(user) && user.items.find(({ key }) => /^client-certificate(-data)?$/.test(String(key)));
  if (!pair) return kubeconfig;
  pair.key = 'file' in certificate ? 'client-certificate' : 'client-certificate-data';
  pair.value = 'file' in certificate ? certificate.file : btoa(certificate.pem);
  return document.toString(YAML_OPTIONS);
}
