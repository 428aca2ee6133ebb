/** The admission policy that makes the names in requests and approvals true, and the test that it is in force. */
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject, Resource } from '../../kubernetes/client/objects.js';
import { ACCESS_GROUP, APPROVALS, ENDED_LABEL, REQUESTS, ROLES } from '../../kubernetes/model/access-objects.js';
import { CALLER_EXTRA } from '../../kubernetes/model/impersonation.js';

/** A released spec never changes. A new one needs a new name, and the bridge must go on accepting the old. */
export const POLICY_NAME = 'kube-auth-bridge-access-v1';
/** An apiserver takes up a new policy after a moment. */
const SETTLING_MS = 5000;
/** Every bridge holds an object's labels in memory. */
const MAX_LABELS = 16;

const apiVersion = 'admissionregistration.k8s.io/v1';
const IS_CREATE = "request.operation == 'CREATE'";
const IS_UPDATE = "request.operation == 'UPDATE'";
const IS_REQUEST = `request.resource.resource == '${REQUESTS.plural}'`;

const callerMay = (verb: string, object: string): string =>
  `authorizer.group('${ACCESS_GROUP}').resource('${ROLES}').name(${object}.spec.role).check(${verb}).allowed()`;
const hasEnded = (object: string): string =>
  `(has(${object}.metadata.labels) && '${ENDED_LABEL}' in ${object}.metadata.labels)`;

/** It has each value that the apiserver would fill in, so that the stored spec equals it. */
const POLICY_SPEC = {
  failurePolicy: 'Fail',
  matchConstraints: {
    matchPolicy: 'Equivalent',
    namespaceSelector: {},
    objectSelector: {},
    resourceRules: [
      {
        apiGroups: [ACCESS_GROUP],
        apiVersions: ['*'],
        operations: ['CREATE', 'UPDATE', 'DELETE'],
        resources: [REQUESTS.plural, APPROVALS.plural],
        scope: '*',
      },
    ],
  },
  variables: [
    { name: 'field', expression: `${IS_REQUEST} ? 'user' : 'approver'` },
    { name: 'verb', expression: `${IS_REQUEST} || object.spec.decision == 'withdraw' ? 'request' : 'approve'` },
  ],
  validations: [
    {
      expression: `!(${IS_CREATE}) || object.spec[variables.field] == request.userInfo.username`,
      messageExpression: "'spec.' + variables.field + ' must be your own name, which \"kubectl auth whoami\" shows'",
      reason: 'Forbidden',
    },
    {
      expression: `!(${IS_CREATE}) || ${callerMay('variables.verb', 'object')}`,
      messageExpression: `'RBAC does not give you the verb ' + variables.verb + ' on ${ROLES}/' + string(object.spec.role)`,
      reason: 'Forbidden',
    },
    // The proxy refuses such a write itself, but one of an earlier release may still run.
    {
      expression: `!(${IS_CREATE}) || !has(request.userInfo.extra) || !('${CALLER_EXTRA}' in request.userInfo.extra)`,
      message: 'this cannot be written with --as; log in as that person',
      reason: 'Forbidden',
    },
    // An owner would have the garbage collector delete the record, and a finalizer would keep it for ever.
    {
      expression: `!(${IS_CREATE}) || !has(object.metadata.ownerReferences) && !has(object.metadata.finalizers) && (!has(object.metadata.labels) || size(object.metadata.labels) <= ${MAX_LABELS})`,
      message: `it may have no ownerReferences, no finalizers and at most ${MAX_LABELS} labels`,
      reason: 'Forbidden',
    },
    {
      expression: `!(${IS_UPDATE}) || object.spec == oldObject.spec`,
      message: 'spec cannot be changed; make a new object',
      reason: 'Forbidden',
    },
    {
      expression: `!(${IS_UPDATE}) || !${hasEnded('oldObject')} || ${hasEnded('object')}`,
      message: `the label ${ENDED_LABEL} cannot be removed; make a new request`,
      reason: 'Forbidden',
    },
    {
      expression: `request.operation != 'DELETE' || ${IS_REQUEST} || ${callerMay("'approve'", 'oldObject')} || ${callerMay("'clean-up'", 'oldObject')}`,
      message: 'only someone who may approve that role can delete a decision',
      reason: 'Forbidden',
    },
    // A later approval would take its place, and the grant would start again from that one.
    {
      expression: `request.operation != 'DELETE' || ${IS_REQUEST} || oldObject.spec.decision != 'approve' || ${callerMay("'clean-up'", 'oldObject')}`,
      message: 'an approval cannot be deleted; to take it back, deny the request',
      reason: 'Forbidden',
    },
  ],
};

export interface Guard {
  resource: Resource;
  spec: object;
}

export const GUARDS: readonly Guard[] = [
  {
    resource: { apiVersion, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' },
    spec: POLICY_SPEC,
  },
  {
    resource: { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', plural: 'validatingadmissionpolicybindings' },
    spec: { policyName: POLICY_NAME, validationActions: ['Deny'] },
  },
];

export function listGuardManifests(): object[] {
  return GUARDS.map(({ resource: { kind }, spec }) => ({ apiVersion, kind, metadata: { name: POLICY_NAME }, spec }));
}

const HOW_TO_RENEW = `run "kubectl delete --ignore-not-found ${GUARDS.map(({ resource }) => resource.plural).join()} ${POLICY_NAME}", and then "kubectl apply -k deploy/access" or "helm upgrade"`;

/** The time from which it has surely judged every write, or why there is none. */
export function judgeGuard({ resource, spec }: Guard, object: KubeObject | undefined): number | { problem: string } {
  const refuse = (fault: string): { problem: string } => ({
    problem: `nothing is granted, since the ${resource.kind} ${POLICY_NAME} ${fault}; ${HOW_TO_RENEW}`,
  });
  if (!object) return refuse('is missing');
  // One that was changed and changed back shows it only here.
  if (object.metadata.generation !== 1) return refuse('was changed after it was made');
  if (!isDeepStrictEqual(object.spec, spec)) return refuse('is not the one that was shipped');
  const madeAt = Date.parse(object.metadata.creationTimestamp ?? '');
  return Number.isNaN(madeAt) ? refuse('has no time of creation') : madeAt + SETTLING_MS;
}
