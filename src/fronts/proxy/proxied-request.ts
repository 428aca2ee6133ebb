import { randomUUID } from 'node:crypto';
import type { OutgoingHttpHeaders } from 'node:http';
import { writesAsPerson } from '../../kubernetes/model/access-objects.js';
import { actorOf, type ClusterRequest, toQuestion } from '../../kubernetes/model/cluster-request.js';
import { parseTarget } from '../../kubernetes/model/target.js';
import type { RelayClient } from '../../net/relay/relay-client.js';
import { Cancellation } from '../../support/cancellation.js';
import { framesOf, UserError } from '../../support/errors.js';
import { defineCounter } from '../../support/metrics.js';
import type { Span } from '../../wire/trace.js';
import { type FrontHost, STATUS_PATH } from '../front.js';
import type { Exchange } from '../http/exchange.js';
import { type AccessOptions, type Caller, Gatekeeper } from './access.js';
import { AuditRecord } from './audit-record.js';
import type { ChangeWatch } from './change-watch.js';
import type { RequestFootprint } from './footprint.js';
import { forward } from './forward.js';
import type { Ending, FramedStream } from './framed-stream.js';
import { type ClientHeaders, readClientHeaders, toWarning } from './headers.js';
import { toIdentityHeaders } from './identity-headers.js';
import type { LoginLimiter } from './login-limiter.js';
import { type Admission, type EndCause, keepChecking, type RecheckQueue } from './recheck.js';
import { CLIENT_LEFT, CredentialRefusal, Refusal, unauthorized } from './refusal.js';
import { hasNoEnd, isAuditedAtStart, reachesBackend } from './request-kinds.js';
import { identityRounds, NOT_AS_ANOTHER, requestRound } from './rule.js';
import { deniedSelfReview, isSelfReview, parseSelfReview, readWholeBody } from './self-review.js';
import { plainAddress } from './sources.js';
import type { UpstreamHealth } from './upstream-health.js';

const requests = defineCounter<'by' | 'code'>(
  'proxy_requests_total',
  'Requests to the proxy, by who answered (the proxy or the apiserver) and HTTP status.',
);
export const streamsEnded = defineCounter<'cause'>(
  'proxy_streams_ended_total',
  'Open requests that a recheck or a limit on memory ended.',
);

/** How long a client may take to read an answer of the proxy's own. */
const ANSWER_TIMEOUT_MS = 10_000;
/** How long a stream that is being ended may take to finish its current message, and its client to read why. */
const ENDING_TIMEOUT_MS = 2000;
const ENDING_CODES: Record<EndCause, Ending['code']> = { denied: 403, login: 401, failure: 503 };
/** kubectl asks for these first, and shows neither the message nor the id of a 401 to them. */
const DISCOVERY = /^\/(apis?|version|openapi\/v[23])(\?|$)/;
/** Any other protocol, such as h2c, could carry requests that the proxy never sees. */
const TUNNEL_PROTOCOLS = /^(websocket|spdy\/3\.1)$/i;

export interface RequestOptions extends AccessOptions, Pick<FrontHost, 'tracer' | 'auditLog' | 'describeStatus'> {
  relay: RelayClient;
  health: UpstreamHealth;
  logins: LoginLimiter;
  rechecks: RecheckQueue;
  changes: ChangeWatch;
  warn: (fields: object, message: string) => void;
}

function screen({ method, upgrade, hasBody }: Exchange): void {
  if (method === 'CONNECT' || method === 'TRACE') throw new Refusal(405, `${method} is not supported`);
  if (upgrade && (hasBody || !TUNNEL_PROTOCOLS.test(upgrade.protocol))) {
    throw new Refusal(400, 'an upgrade must be to websocket or SPDY/3.1, and have no body');
  }
}

/** One request, from its arrival to its end. Plain requests and upgrades take this same path. */
export class ProxiedRequest {
  /** Also the Audit-Id that the apiserver records. */
  readonly id = randomUUID();
  readonly closed = new Cancellation();
  /** Whether it stays open for as long as the client likes, so that a shutdown does not wait for it. */
  isLongRunning = false;
  /** Whether it is an upgrade that the client cannot simply open again, as it can a watch. */
  isTunnel = false;
  private span: Span | undefined;
  private stream: FramedStream | undefined;
  private isEnding = false;
  private readonly audit: AuditRecord | undefined;

  constructor(
    readonly exchange: Exchange,
    private readonly footprint: RequestFootprint,
    private readonly options: RequestOptions,
  ) {
    exchange.onClose(() => this.closed.cancel());
    const { auditLog, engine, upstream } = options;
    if (!auditLog.isOn) return;
    const audit = new AuditRecord(this.id, exchange, engine().config.cluster ?? upstream.url.origin);
    this.audit = audit;
    this.closed.onCancel(() => auditLog.write(audit.toLine('ResponseComplete')));
  }

  /** Never rejects. */
  async run(): Promise<void> {
    try {
      await this.admitAndForward();
    } catch (error) {
      if (error instanceof Refusal) return this.refuse(error);
      if (error instanceof UserError) return this.refuse(new Refusal(400, error.message));
      this.refuse(new Refusal(503, 'internal error', framesOf(error).join('\n') || 'no stack'));
    }
  }

  refuse(refusal: Refusal): void {
    const { status, message, detail } = refusal;
    // The decision log has the chain's own refusals.
    const isNews = detail !== undefined || (status !== 401 && status !== 403 && status !== 503);
    if (isNews && !this.closed.cancelled) {
      this.options.warn(
        { requestId: this.id, source: this.footprint.source, code: status, problem: message, detail },
        'request refused',
      );
    }
    if (refusal instanceof CredentialRefusal) this.options.health.noteRefused();
    else if (status === 502 && !this.closed.cancelled) this.options.health.noteDoubt();
    this.audit?.noteRefusal(refusal);
    const isUnseen = status === 401 && DISCOVERY.test(this.exchange.target);
    const headers = {
      ...(status === 429 && { 'retry-after': '5' }),
      ...(isUnseen && { warning: toWarning(refusal.toMessage(this.id)) }),
    };
    this.answer(status, refusal.toBody(this.id), headers, status >= 500 ? message : undefined);
  }

  endForShutdown(): void {
    const problem = 'the proxy is shutting down';
    this.end(problem, { code: 503, brief: problem, mayResume: true });
  }

  /** For the audit log. */
  noteEnded(problem: string): void {
    if (this.audit) this.audit.ended ??= problem;
  }

  /** Ends a request that was let through, and tells the client why if its protocol has room for that. */
  private end(problem: string, ending: Omit<Ending, 'message' | 'requestId'>): void {
    const { exchange, stream, id: requestId } = this;
    if (this.isEnding) return;
    this.isEnding = true;
    this.noteEnded(problem);
    if (!stream) return exchange.abort();
    // Nothing more of the client's may reach the pod.
    exchange.upgrade?.socket.unpipe().resume();
    this.abortAfter(ENDING_TIMEOUT_MS);
    const message = `kube-auth-bridge ended the stream: ${problem}; request id ${requestId}`;
    stream.end({ ...ending, message, requestId });
  }

  private async admitAndForward(): Promise<void> {
    const { exchange, audit } = this;
    const changesSeen = this.options.changes.count;
    screen(exchange);
    const { passed, token, actAs } = readClientHeaders(exchange.rawHeaders);
    if (audit) audit.token = token;
    this.startSpan(passed);
    if (token === undefined) throw unauthorized();
    const gatekeeper = new Gatekeeper(this.options, { id: this.id, cancellation: this.closed, span: this.span });
    const limit = this.options.settings().limits.failedLoginsPerSource;
    const attempt = { source: this.footprint.source, token, limit, closed: this.closed };
    const caller = await this.options.logins.attempt(attempt, () => gatekeeper.logIn(token));
    this.footprint.username = caller.user.username;
    audit?.noteCaller(caller.user, actAs);

    const attributes = parseTarget(exchange.method, exchange.target);
    const isApply = passed.get('content-type')?.some((type) => /apply-patch/i.test(type)) ?? false;
    const creates = isApply && attributes.resource?.verb === 'patch';
    audit?.noteRequest(attributes, creates);
    if (actAs && writesAsPerson(attributes)) throw new Refusal(403, NOT_AS_ANOTHER);
    const impersonate = actAs ? await gatekeeper.actAs(caller, actAs) : caller.impersonate;
    const identity = impersonate ? toIdentityHeaders(impersonate) : [];
    const asker = { requestId: this.id, user: caller.user, actAs, actor: actAs && impersonate };
    const request = { ...asker, ...attributes, creates };
    await gatekeeper.demand([requestRound(request)]);
    if (attributes.nonResource?.path === STATUS_PATH) return this.answerStatus(gatekeeper, caller, request);

    const heldBody = isSelfReview(attributes) && exchange.hasBody ? await readWholeBody(exchange.body) : undefined;
    if (heldBody) {
      const review = parseSelfReview(heldBody);
      const denial = await gatekeeper.findDenial(requestRound({ ...asker, ...review.attributes }));
      if (denial) return this.answer(201, deniedSelfReview(review, denial.reason));
    }

    this.watchOver(gatekeeper, { token, request, loans: caller.loans, changesSeen });
    if (audit) audit.isForwarded = true;
    const { status, stream } = await forward(this.options.relay, {
      exchange,
      // The identity comes last, so that nothing of the client's can replace it.
      headers: Object.fromEntries([...passed, ...this.ownHeaders(), ...identity]),
      heldBody,
      token: caller.impersonate ? undefined : token,
      attributes,
      hasNoEnd: this.isLongRunning,
      health: this.options.health,
      closed: this.closed,
      footprint: this.footprint,
      warn: (problem) =>
        this.options.warn({ requestId: this.id, problem }, 'the apiserver refused to impersonate a user'),
      onFailure: audit && ((failure) => (audit.failure = failure)),
    });
    this.stream = stream;
    this.record('apiserver', status);
    const hasStarted = status === 101 || (status < 300 && isAuditedAtStart(attributes));
    if (audit && hasStarted) this.options.auditLog.write(audit.toLine('ResponseStarted'));
  }

  /** The apiserver never sees this request, so the proxy asks it all that it would have asked itself. */
  private async answerStatus(gatekeeper: Gatekeeper, caller: Caller, request: ClusterRequest): Promise<void> {
    if (this.exchange.method !== 'GET') throw new Refusal(405, `${STATUS_PATH} takes only GET`);
    const unchecked = caller.impersonate ? [] : identityRounds(request);
    await gatekeeper.demandOfCluster([...unchecked, [toQuestion(request, actorOf(request), request)]]);
    if (this.audit) this.audit.isAuthorizedHere = true;
    this.answer(200, await this.options.describeStatus());
  }

  private startSpan(passed: ClientHeaders['passed']): void {
    const [traceparent] = passed.get('traceparent') ?? [];
    const parent = traceparent ? { traceparent, tracestate: passed.get('tracestate')?.join() ?? '' } : undefined;
    this.span = this.options.tracer?.start('ProxyRequest', parent);
  }

  private ownHeaders(): [string, string[]][] {
    const { traceparent, tracestate } = this.span?.headers ?? {};
    const headers = {
      'audit-id': this.id,
      'x-forwarded-for': plainAddress(this.exchange.peer.address),
      traceparent,
      tracestate,
    };
    return Object.entries(headers).flatMap(([name, value]): [string, string[]][] => (value ? [[name, [value]]] : []));
  }

  private watchOver(gatekeeper: Gatekeeper, admission: Admission): void {
    const { user, resource } = admission.request;
    this.isLongRunning = hasNoEnd(this.exchange, admission.request);
    this.isTunnel = this.exchange.upgrade !== undefined && resource?.verb !== 'watch';
    if (!this.isLongRunning && !reachesBackend(admission.request)) admission.changesSeen = undefined;
    keepChecking(admission, {
      gatekeeper,
      queue: this.options.rechecks,
      changes: this.options.changes,
      settings: this.options.settings,
      closed: this.closed,
      end: (cause, problem, brief = problem) => {
        streamsEnded.with({ cause }).value++;
        this.options.warn({ requestId: this.id, user: user.username, cause, problem }, 'an open request was ended');
        this.end(problem, { code: ENDING_CODES[cause], brief, mayResume: false });
      },
    });
  }

  private abortAfter(ms: number): void {
    const timer = setTimeout(() => this.exchange.abort(), ms);
    this.closed.onCancel(() => clearTimeout(timer));
  }

  private answer(status: number, body: string, headers?: OutgoingHttpHeaders, failure?: string): void {
    this.record('proxy', status, failure);
    if (this.closed.cancelled) return;
    this.abortAfter(ANSWER_TIMEOUT_MS);
    try {
      this.exchange.send(status, body, { 'audit-id': this.id, ...headers });
    } catch {
      // The client has gone, or part of another reply has been sent.
      this.exchange.abort();
    }
  }

  private record(by: 'proxy' | 'apiserver', status: number, failure?: string): void {
    const code = this.closed.cancelled && by === 'proxy' ? CLIENT_LEFT : status;
    if (this.audit) this.audit.code = code;
    requests.with({ by, code: String(code) }).value++;
    if (this.span?.sampled)
      this.span.end({ 'kubeauth.request_id': this.id, 'http.response.status_code': code }, failure);
  }
}
