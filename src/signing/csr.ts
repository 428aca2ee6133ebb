import * as z from 'zod';
import type { SignRequest } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { KubeObject, Resource } from '../kubernetes/client/objects.js';

export const CSRS: Resource = {
  apiVersion: 'certificates.k8s.io/v1',
  kind: 'CertificateSigningRequest',
  plural: 'certificatesigningrequests',
};

const names = z.array(z.string()).default([]);
const specSchema = z.object({
  request: z.string(),
  signerName: z.string(),
  usages: names,
  expirationSeconds: z.number().optional(),
  username: z.string().default(''),
  uid: z.string().default(''),
  groups: names,
  // As pairs, because a record would lose the key __proto__.
  extra: z.preprocess((extra) => Object.entries(extra ?? {}), z.array(z.tuple([z.string(), names.nullable()]))),
});
const statusSchema = z
  .object({
    certificate: z.string().optional(),
    conditions: z.array(z.looseObject({ type: z.string(), status: z.string() })).default([]),
  })
  .catch({ conditions: [] });

/** With all their fields, so that they can be written back. */
export function conditionsOf(csr: KubeObject): object[] {
  return statusSchema.parse(csr.status).conditions;
}

export function awaitsSigning(csr: KubeObject): boolean {
  const { certificate, conditions } = statusSchema.parse(csr.status);
  const isApproved = conditions.some(({ type, status }) => type === 'Approved' && status === 'True');
  const isClosed = conditions.some(({ type }) => type === 'Denied' || type === 'Failed');
  return isApproved && !isClosed && !certificate && !csr.metadata.deletionTimestamp;
}

export function toSignRequest({ metadata, spec }: KubeObject, requestId: string): SignRequest {
  const { request, signerName, usages, expirationSeconds, extra, ...user } = specSchema.parse(spec);
  return {
    requestId,
    csrUid: metadata.uid,
    name: metadata.name,
    signerName,
    request: Buffer.from(request, 'base64').toString(),
    usages,
    duration: expirationSeconds === undefined ? undefined : { seconds: expirationSeconds, nanos: 0 },
    requester: { ...user, extra: new Map(extra.map(([key, values]) => [key, { values: values ?? [] }])) },
  };
}
