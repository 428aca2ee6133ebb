/** Locks, access requests and approvals, as they are stored in a cluster. deploy/access has their definitions. */
import * as z from 'zod';
import { parseDurationMs } from '../../support/duration.js';
import type { Attributes } from './target.js';

export const ACCESS_GROUP = 'kube-auth-bridge.io';
export const ACCESS_VERSION = `${ACCESS_GROUP}/v1alpha1`;

export const LOCKS = { apiVersion: ACCESS_VERSION, kind: 'AccessLock', plural: 'accesslocks' };
export const REQUESTS = { apiVersion: ACCESS_VERSION, kind: 'AccessRequest', plural: 'accessrequests' };
export const APPROVALS = { apiVersion: ACCESS_VERSION, kind: 'AccessApproval', plural: 'accessapprovals' };
/** No object has this type. RBAC gives the verbs `request` and `approve` on it, by the name of a role. */
export const ROLES = 'accessroles';

/** The extra that names the requests by which a login has groups. */
export const GRANT_EXTRA = `${ACCESS_GROUP}/grant`;
/** A bridge puts this on a request that was denied or withdrawn, so that deleting the decision revives nothing. */
export const ENDED_LABEL = `${ACCESS_GROUP}/ended`;
export const CREDENTIAL_ID = 'authentication.kubernetes.io/credential-id';
export const CERTIFICATE_ID_PREFIX = 'X509SHA256=';

export const HOW_TO_INSTALL = 'if it is not installed, run "kubectl apply -k deploy/access"';

const time = z.iso
  .datetime({ offset: true })
  .or(z.date())
  .transform((given) => new Date(given).getTime());

/** Manifests that were never applied lack all but the name. */
const metadata = z.object({
  name: z.string(),
  uid: z.string().default(''),
  generation: z.number().default(1),
  creationTimestamp: time.nullish(),
  labels: z.record(z.string(), z.string()).nullish(),
});

export const lockSchema = z.object({
  metadata,
  spec: z.object({
    user: z.string().optional(),
    group: z.string().optional(),
    credentialId: z.string().optional(),
    holder: z.string().optional(),
    message: z.string().default(''),
    // A lock whose end cannot be read has none.
    expires: z.preprocess((given) => (typeof given === 'string' ? given.toUpperCase() : given), time).catch(Infinity),
  }),
});
export type Lock = z.output<typeof lockSchema>;

/** What one front of one bridge says of a lock. */
export const bridgeItemSchema = z.object({
  name: z.string(),
  front: z.string(),
  binds: z.boolean(),
  reason: z.string().optional(),
  observedGeneration: z.number().optional(),
  since: z.string().default(''),
});
export type BridgeItem = z.output<typeof bridgeItemSchema>;

export function readBridgeItems(lock: unknown): BridgeItem[] {
  return (
    z.object({ status: z.object({ bridges: z.array(bridgeItemSchema) }) }).safeParse(lock).data?.status.bridges ?? []
  );
}

export const requestSchema = z.object({
  metadata,
  spec: z.object({
    user: z.string().min(1),
    role: z.string(),
    duration: z.string().refine((text) => (parseDurationMs(text) ?? 0) > 0),
    reason: z.string().default(''),
  }),
});
export type AccessRequest = z.output<typeof requestSchema>;

export const DECISIONS = ['approve', 'deny', 'withdraw'] as const;

export const approvalSchema = z.object({
  metadata,
  spec: z.object({
    request: z.string(),
    requestUID: z.string(),
    role: z.string(),
    approver: z.string().min(1),
    decision: z.enum(DECISIONS),
  }),
});
export type Approval = z.output<typeof approvalSchema>;

export const STATES = ['Pending', 'Active', 'Expired', 'Lapsed', 'Denied', 'Withdrawn', 'Refused'] as const;
export type State = (typeof STATES)[number];

export const isOpen = (state: State): boolean => state === 'Pending' || state === 'Active';

const requestStatus = z.object({
  state: z.enum(STATES),
  message: z.string().default(''),
  group: z.string().optional(),
  approvers: z.array(z.string()).optional(),
  ends: z.string().optional(),
});
export type RequestStatus = z.output<typeof requestStatus>;

export function readRequestStatus(request: unknown): RequestStatus | undefined {
  return z.object({ status: requestStatus }).safeParse(request).data?.status;
}

/** Providers often take one person's name in any letter case, so such names count as one. */
export function personOf(username: string): string {
  return username.normalize('NFKC').trim().toLowerCase();
}

/** Whether it is a write whose caller the admission policy takes for a requester or an approver. */
export function writesAsPerson({ resource }: Attributes): boolean {
  if (resource?.apiGroup !== ACCESS_GROUP || ['get', 'list', 'watch'].includes(resource.verb)) return false;
  return resource.resource === REQUESTS.plural || resource.resource === APPROVALS.plural;
}
