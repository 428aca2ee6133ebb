/** Why a line was not replayed, or was replayed with a gap. The keys are those of the JSON report. */
import { counted } from '../../support/text.js';

const CAUSES = {
  unreadable: 'could not be read',
  otherLog: "came from another of the cloud's logs",
  morePages: 'said that the reply is not whole; unless the rest is among the files, the log is incomplete',
  noDecision: 'had no authorization decision, as for a failed login or a refused --as',
  answeredByProxy: 'got an answer from the proxy itself, as for a failed login, a failed plugin or a refused --as',
  deniedByProxy: 'never reached RBAC, since a plugin of the proxy denied the request',
  decision: 'came from a decision log, which lacks every request that goes round the bridge',
  noUser: 'named no user, as when a cloud withholds the name or a column was left out',
  oddTime: 'had a time that is not in RFC 3339, so the period leaves those out',
  noBaseline: 'recorded no decision to compare with; --against or --against-rbac replays them',
  oddUrl: 'had a URL that could be read in two ways',
  inside: 'led to checks inside the request (bind, escalate, approve, admission), which no log line shows',
  login: 'recorded a login, which cannot be replayed without its token',
  recordedFailure: 'recorded a failure, so there is no result to compare with',
  oldLine:
    'had no uid, extra or API version, as in logs of release 0.1.0; a policy that reads those may decide otherwise',
  omittedExtras: 'lacked extras that decisionLog.omitExtras left out',
  noGroups:
    'came from GKE, which records no groups, uid, extras or selectors; a user is taken to be only in the groups that its name or the allowing binding shows',
  unknownActor:
    "came from Azure's tables, which do not record --as; each was judged as the subject whose binding allowed it",
  unknownVersion:
    'opened a WebSocket to a pod, which Kubernetes also asks as create from 1.35; give --kubernetes-version',
  noTime: 'had no time in RFC 3339, so time limits were judged as of now; --at chooses the moment',
  otherAuthorizer: 'got in by another authorizer, which is taken to allow the same again',
  unknownAuthorizer:
    "got in for a reason that may be this bridge's or another authorizer's, and is counted as a change; --against tells which",
  notInFiles:
    'never reached the bridge, and RBAC in the files decides otherwise than the log shows; --against-rbac tells whether a change of RBAC causes that',
  roundFront: 'came from pods or the control plane, which go round the proxy',
  deniedRoundFront: 'would be denied, but came from pods or the control plane, which go round the proxy',
};

export type Unjudged = keyof typeof CAUSES;

export function describeUnjudged(counts: ReadonlyMap<Unjudged, number>, unreadableAt: readonly string[]): string[] {
  return [...counts].map(
    ([why, count]) =>
      `${counted(count, 'line')} ${CAUSES[why]}${why === 'unreadable' ? `, first at ${unreadableAt.join(', ')}` : ''}`,
  );
}
