import { randomUUID } from 'node:crypto';
import { parseTarget } from '../../kubernetes/model/target.js';
import { Cancellation } from '../../support/cancellation.js';
import { framesOf, UserError } from '../../support/errors.js';
import { defineCounter } from '../../support/metrics.js';
import type { Span } from '../../wire/trace.js';
import type { FrontHost } from '../front.js';
import type { Exchange } from '../http/exchange.js';
import { type AccessOptions, Gatekeeper } from './access.js';
import { AuditRecord } from './audit-record.js';
import type { RequestFootprint } from './footprint.js';
import { forward } from './forward.js';
import { type ClientHeaders, readClientHeaders } from './headers.js';
import { toIdentityHeaders } from './identity-headers.js';
import type { LoginLimiter } from './login-limiter.js';
import { type Admission, keepChecking, type RecheckQueue } from './recheck.js';
import { CLIENT_LEFT, Refusal, unauthorized } from './refusal.js';
import { hasNoEnd, isAuditedAtStart } from './request-kinds.js';
import { requestRound } from './rule.js';
import { deniedSelfReview, isSelfReview, parseSelfReview, readWholeBody } from './self-review.js';
import { plainAddress } from './sources.js';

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
/** Any other protocol, such as h2c, could carry requests that the proxy never sees. */
const TUNNEL_PROTOCOLS = /^(websocket|spdy\/3\.1)$/i;

export interface RequestOptions extends AccessOptions, Pick<FrontHost, 'tracer' | 'auditLog'> {
  logins: LoginLimiter;
  rechecks: RecheckQueue;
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
    this.audit?.noteRefusal(refusal);
    this.answer(status, refusal.toBody(this.id), status >= 500 ? message : undefined);
  }

  /** Ends a request that was let through. */
  end(problem: string): void {
    if (this.audit) this.audit.ended ??= problem;
    this.exchange.abort();
  }

  private async admitAndForward(): Promise<void> {
    const { exchange, audit } = this;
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
    const impersonate = actAs ? await gatekeeper.actAs(caller, actAs) : caller.impersonate;
    const identity = impersonate ? toIdentityHeaders(impersonate) : [];
    const asker = { requestId: this.id, user: caller.user, actAs, actor: actAs && impersonate };
    const request = { ...asker, ...attributes, creates };
    await gatekeeper.demand([requestRound(request)]);

    const heldBody = isSelfReview(attributes) && exchange.hasBody ? await readWholeBody(exchange.body) : undefined;
    if (heldBody) {
      const review = parseSelfReview(heldBody);
      const denial = await gatekeeper.findDenial(requestRound({ ...asker, ...review.attributes }));
      if (denial) return this.answer(201, deniedSelfReview(review, denial.reason));
    }

    this.watchOver(gatekeeper, { token, request });
    if (audit) audit.isForwarded = true;
    const status = await forward(this.options.upstream, {
      exchange,
      // The identity comes last, so that nothing of the client's can replace it.
      headers: Object.fromEntries([...passed, ...this.ownHeaders(), ...identity]),
      heldBody,
      token: caller.impersonate ? undefined : token,
      reachesBackend: attributes.resource?.subresource === 'proxy',
      closed: this.closed,
      footprint: this.footprint,
      warn: (problem) =>
        this.options.warn({ requestId: this.id, problem }, 'the apiserver refused to impersonate a user'),
      onFailure: audit && ((failure) => (audit.failure = failure)),
    });
    this.record('apiserver', status);
    const hasStarted = status === 101 || (status < 300 && isAuditedAtStart(attributes));
    if (audit && hasStarted) this.options.auditLog.write(audit.toLine('ResponseStarted'));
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
    keepChecking(admission, {
      gatekeeper,
      queue: this.options.rechecks,
      settings: this.options.settings,
      closed: this.closed,
      end: (cause, problem) => {
        streamsEnded.with({ cause }).value++;
        this.options.warn({ requestId: this.id, user: user.username, cause, problem }, 'an open request was ended');
        this.end(problem);
      },
    });
  }

  private answer(status: number, body: string, failure?: string): void {
    this.record('proxy', status, failure);
    if (this.closed.cancelled) return;
    const headers = { 'audit-id': this.id, ...(status === 429 && { 'retry-after': '5' }) };
    const timer = setTimeout(() => this.exchange.abort(), ANSWER_TIMEOUT_MS);
    this.closed.onCancel(() => clearTimeout(timer));
    try {
      this.exchange.send(status, body, headers);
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
