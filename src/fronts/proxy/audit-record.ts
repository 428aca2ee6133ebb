/** One request as an `audit.k8s.io/v1` Event at the level Metadata, with the fields that the apiserver would write. */
import { escape } from 'node:querystring';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { DECISION, PROXY_ANNOTATIONS, REASON } from '../../kubernetes/model/audit-annotations.js';
import { withImplicitGroups } from '../../kubernetes/model/impersonation.js';
import { userToJson } from '../../kubernetes/model/review-json.js';
import { type Attributes, parseTarget } from '../../kubernetes/model/target.js';
import { cleanText, redact } from '../../support/text.js';
import type { Exchange } from '../http/exchange.js';
import { readBearerToken } from './headers.js';
import { CLIENT_LEFT, Denial, type Refusal } from './refusal.js';
import type { FailureStatus } from './reply-status.js';
import { reachesBackend } from './request-kinds.js';
import { plainAddress } from './sources.js';

/** As on the apiserver. */
const MAX_USER_AGENT_LENGTH = 1024;
/** Anyone can send a request, so without a login it gets only a little of the log's buffer. */
const MAX_ANONYMOUS_URI_LENGTH = 1024;
const MAX_MESSAGE_BYTES = 4096;
/** A shorter token could be an ordinary word of a URL, which the log must keep. */
const MIN_HIDDEN_TOKEN_LENGTH = 12;
const TOKEN_PARAMETER = /(?<=(?:^|&)(?:access_|id_)?token=)[^&]+/g;
/** The apiserver can give these before it has asked its authorizers. */
const BEFORE_AUTHORIZATION = [401, 429, 431, CLIENT_LEFT];

function truncate(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength)}...TRUNCATED` : text;
}

/** Only a real parameter counts, or a client could hide a command or a path by writing "?token=" into it. */
function hideTokenParameters(target: string): string {
  const queryAt = target.indexOf('?') + 1;
  return queryAt === 0 ? target : target.slice(0, queryAt) + target.slice(queryAt).replace(TOKEN_PARAMETER, '[token]');
}

/** Readers of audit events demand six digits after the seconds. */
function toMicroTime(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, -1)}000Z`;
}

/** What is known of one request so far. Its owner fills it in, and has it written once, or twice for a stream. */
export class AuditRecord {
  token: string | undefined;
  isForwarded = false;
  /** Set when the proxy has had RBAC allow a request that it answers itself. */
  isAuthorizedHere = false;
  code = CLIENT_LEFT;
  failure: FailureStatus | undefined;
  /** Why the proxy ended the stream. */
  ended: string | undefined;
  private user: UserInfo | undefined;
  private actAs: UserInfo | undefined;
  private attributes: Attributes | undefined;
  private isApply = false;
  private denial: Denial | undefined;
  private readonly receivedAt = Date.now();

  constructor(
    private readonly id: string,
    private readonly exchange: Exchange,
    private readonly cluster: string,
  ) {}

  noteCaller(user: UserInfo, actAs: UserInfo | undefined): void {
    this.user = user;
    this.actAs = actAs;
  }

  noteRequest(attributes: Attributes, isApply: boolean): void {
    this.attributes = attributes;
    this.isApply = isApply;
  }

  noteRefusal(refusal: Refusal): void {
    this.failure = { status: 'Failure', message: refusal.message, reason: refusal.code };
    if (refusal instanceof Denial) this.denial = refusal;
  }

  toLine(stage: 'ResponseStarted' | 'ResponseComplete'): string {
    const { exchange, user, actAs, failure } = this;
    const { method, target, headers, peer } = exchange;
    const uri = hideTokenParameters(this.hide(target));
    const { resource, nonResource } = this.attributes ?? this.readAttributes();
    const userAgent = headers['user-agent'];
    const event = {
      kind: 'Event',
      apiVersion: 'audit.k8s.io/v1',
      level: 'Metadata',
      auditID: this.id,
      stage,
      requestURI: user ? uri : truncate(uri, MAX_ANONYMOUS_URI_LENGTH),
      verb: (resource ?? nonResource)?.verb ?? truncate(method.toLowerCase(), MAX_ANONYMOUS_URI_LENGTH),
      user: user ? userToJson(user) : {},
      impersonatedUser: actAs && userToJson(withImplicitGroups(actAs)),
      sourceIPs: [plainAddress(peer.address)],
      userAgent: userAgent && truncate(this.hide(userAgent), MAX_USER_AGENT_LENGTH),
      objectRef: resource && {
        resource: this.hide(resource.resource),
        namespace: this.hide(resource.namespace) || undefined,
        name: this.hide(resource.name) || undefined,
        apiGroup: this.hide(resource.apiGroup) || undefined,
        apiVersion: this.hide(resource.apiVersion),
        subresource: this.hide(resource.subresource) || undefined,
      },
      responseStatus: { metadata: {}, ...failure, message: this.clean(failure?.message), code: this.code },
      requestReceivedTimestamp: toMicroTime(this.receivedAt),
      stageTimestamp: toMicroTime(Date.now()),
      annotations: {
        [DECISION]: this.decision,
        [REASON]: this.clean(this.denial?.reason),
        [PROXY_ANNOTATIONS.cluster]: this.cluster,
        [PROXY_ANNOTATIONS.forwarded]: String(this.isForwarded),
        [PROXY_ANNOTATIONS.deniedBy]: this.denial?.plugin,
        [PROXY_ANNOTATIONS.apply]: this.isApply ? 'true' : undefined,
        [PROXY_ANNOTATIONS.ended]: this.clean(this.ended),
      },
    };
    return `${JSON.stringify(event)}\n`;
  }

  /** The proxy is not told what RBAC decided, so it goes by the reply, and says nothing where that leaves a doubt. */
  private get decision(): 'allow' | 'forbid' | undefined {
    const { code, failure, attributes = {} } = this;
    if (this.denial) return 'forbid';
    if (this.isAuthorizedHere) return 'allow';
    if (!this.isForwarded || code >= 500 || BEFORE_AUTHORIZATION.includes(code)) return undefined;
    if (code !== 403) return 'allow';
    // A pod that has served the request can answer in RBAC's words.
    if (attributes.resource?.subresource === 'proxy') return undefined;
    const refusedVerb = /forbidden: User ".*?" cannot (\S*) (?:resource|path) "/s.exec(failure?.message ?? '')?.[1];
    if (refusedVerb === (attributes.resource ?? attributes.nonResource)?.verb) return 'forbid';
    // Admission refuses only what was authorized. A pod or a kubelet could send any Status.
    return failure && refusedVerb === undefined && !reachesBackend(attributes) ? 'allow' : undefined;
  }

  /** For a request that was refused before its URL was read. */
  private readAttributes(): Attributes {
    const { method, target } = this.exchange;
    try {
      return target.length > MAX_ANONYMOUS_URI_LENGTH ? {} : parseTarget(method, target);
    } catch {
      return {};
    }
  }

  private hide(text: string): string {
    // A request can be refused before its headers are read.
    const token = this.token ?? readBearerToken(this.exchange.headers.authorization) ?? '';
    if (token.length < MIN_HIDDEN_TOKEN_LENGTH) return text;
    return redact(redact(text, token), escape(token));
  }

  private clean(text: string | undefined): string | undefined {
    return text && cleanText(this.hide(text), MAX_MESSAGE_BYTES);
  }
}
