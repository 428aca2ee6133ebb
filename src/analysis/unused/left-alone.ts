/** The bindings and subjects that `unused` does not judge. */
import { isControlPlane } from '../../kubernetes/model/exemptions.js';
import { isEvidentGroup } from '../../kubernetes/model/impersonation.js';
import type { Binding } from '../../kubernetes/model/rbac-objects.js';
import { keyOf, type Subject, userOf } from '../../kubernetes/model/rbac.js';

const OWN_NAME = /^(system|kubeadm|eks|gce|gke):/;
/** Whoever sets one of these puts the object back as it was. */
const OWN_LABELS = [
  'kubernetes.io/bootstrapping',
  'addonmanager.kubernetes.io/mode',
  'eks.amazonaws.com/component',
  'kubernetes.azure.com/managedby',
];
const OWN_GROUP =
  /^(system:(masters|nodes|monitoring|bootstrappers(:.*)?|serviceaccounts:kube-system)|(kubeadm|eks):.*)$/;

export const REASONS = {
  controlPlane: "they are the control plane's own",
  younger: 'their bindings were made after the logs end',
  noGroups: "GKE's log names no groups, and no account by its number",
  roundProxy: 'they may go round the proxy, as service accounts do and as anyone may whom its log never names',
  grantor: 'they wrote roles, bindings or admission policies, which takes holding the rights in those',
  outdated:
    'the logs show their bindings allowing requests that the files do not, so the files may be out of date or lack a part of a role',
  oddUrl: 'a request of theirs had a URL that could be read in two ways',
};

export type Reason = keyof typeof REASONS;

export interface LogFacts {
  /** As `Date.now()` counts. */
  end: number | undefined;
  lacksGroups: boolean;
  /** Set if the only log is the proxy's: the keys of the subjects who logged in there. */
  seenAtProxy: ReadonlySet<string> | undefined;
}

export function findReasonToLeave(
  { metadata }: Binding,
  subject: Subject,
  { end, lacksGroups, seenAtProxy }: LogFacts,
): Reason | undefined {
  const isGroup = subject.kind === 'Group';
  const isOwnBinding =
    OWN_NAME.test(metadata.name) || OWN_LABELS.some((label) => metadata.labels?.[label] !== undefined);
  const isOwnSubject = isGroup ? OWN_GROUP.test(subject.name) : isControlPlane(userOf(subject).username);
  if (isOwnBinding || isOwnSubject) return 'controlPlane';
  if (typeof metadata.creationTimestamp === 'string' && Date.parse(metadata.creationTimestamp) > (end ?? Infinity))
    return 'younger';
  const hasOwnLogin = subject.kind === 'ServiceAccount' || subject.name.startsWith('system:');
  if (seenAtProxy && (hasOwnLogin || !seenAtProxy.has(keyOf(subject)))) return 'roundProxy';
  const isUnnamed = isGroup ? !isEvidentGroup(subject.name) : subject.kind === 'User' && /^\d+$/.test(subject.name);
  return lacksGroups && isUnnamed ? 'noGroups' : undefined;
}
