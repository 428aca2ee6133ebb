/** `kubectl auth can-i`, whose question is in the body of a SelfSubjectAccessReview. */
import type { Readable } from 'node:stream';
import { countValues, parseYamlDocuments } from '../../files/yaml-document.js';
import { object, unlessMalformed } from '../../kubernetes/model/json-fields.js';
import { readAttributes } from '../../kubernetes/model/review-json.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import { parseJson } from '../../support/json.js';
import { decodeObject, isProtobuf, type Layout } from './protobuf.js';
import { Refusal } from './refusal.js';

const MAX_BODY_BYTES = 64 * 1024;
const MAX_MERGED_KEYS = 1000;
const BODY_TIMEOUT_MS = 10_000;

const SELECTOR: Layout = {
  1: ['rawSelector'],
  2: ['requirements', { 1: ['key'], 2: ['operator'], 3: ['values', undefined, true] }, true],
};
const RESOURCE: Layout = {
  1: ['namespace'],
  2: ['verb'],
  3: ['group'],
  4: ['version'],
  5: ['resource'],
  6: ['subresource'],
  7: ['name'],
  8: ['fieldSelector', SELECTOR],
  9: ['labelSelector', SELECTOR],
};
const SPEC: Layout = {
  1: ['resourceAttributes', RESOURCE],
  2: ['nonResourceAttributes', { 1: ['path'], 2: ['verb'] }],
};
const REVIEW: Layout = { 2: ['spec', SPEC] };

export interface SelfReview {
  spec: object;
  attributes: Attributes;
}

export function isSelfReview({ resource }: Attributes): boolean {
  return (
    resource?.apiGroup === 'authorization.k8s.io' &&
    resource.resource === 'selfsubjectaccessreviews' &&
    resource.verb === 'create'
  );
}

/** The one body that the proxy holds whole. */
export function readWholeBody(body: Readable): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const timer = setTimeout(() => reject(new Refusal(408, 'the body did not arrive in time')), BODY_TIMEOUT_MS);
    body.on('data', (chunk: Buffer) => {
      if ((size += chunk.length) <= MAX_BODY_BYTES) chunks.push(chunk);
      else reject(new Refusal(413, `a SelfSubjectAccessReview may have at most ${MAX_BODY_BYTES} bytes`));
    });
    body.on('end', () => {
      clearTimeout(timer);
      resolve(Buffer.concat(chunks));
    });
  });
}

/** As on the apiserver, the last of a repeated key counts, and only the first document. */
function decodeYaml(text: string): unknown {
  const [review] = parseYamlDocuments('the body', text, { json: true, maxTotalMergeKeys: MAX_MERGED_KEYS });
  // A denial repeats the spec, which aliases could make far larger than the body.
  return countValues(review, 1) > MAX_BODY_BYTES ? undefined : review;
}

function decodeBody(body: Buffer): unknown {
  try {
    if (isProtobuf(body)) return decodeObject(body, REVIEW);
    const text = body.toString();
    return parseJson(text) ?? decodeYaml(text);
  } catch {
    return undefined;
  }
}

/** A body that cannot be read is refused, since the apiserver's answer to it would ignore the chain. */
export function parseSelfReview(body: Buffer): SelfReview {
  const review = unlessMalformed(() => {
    const spec = object(object(decodeBody(body), 'the body').spec, 'spec');
    return { spec, attributes: readAttributes(spec, 'client') };
  });
  if (review) return review;
  throw new Refusal(
    400,
    'send a SelfSubjectAccessReview as JSON, YAML or protobuf, with one of resourceAttributes and nonResourceAttributes',
  );
}

/** JSON, which Kubernetes' clients take even when they sent protobuf. */
export function deniedSelfReview({ spec }: SelfReview, reason: string): string {
  const status = { allowed: false, denied: true, reason };
  return JSON.stringify({
    kind: 'SelfSubjectAccessReview',
    apiVersion: 'authorization.k8s.io/v1',
    metadata: {},
    spec,
    status,
  });
}
