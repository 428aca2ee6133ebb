import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { SignRequest, SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { Answer } from '../client/timed-call.js';
import type { SigningEntry } from '../config/schema.js';
import { KubeClient, type ControllerHost } from '../kubernetes/client/client.js';
import { EventRecorder } from '../kubernetes/client/events.js';
import { Informer } from '../kubernetes/client/informer.js';
import { timestamp, type KubeObject } from '../kubernetes/client/objects.js';
import { WorkQueue } from '../kubernetes/client/work-queue.js';
import { createContext, type ReviewContext } from '../review/context.js';
import { Cancellation } from '../support/cancellation.js';
import { messageOf } from '../support/errors.js';
import { createThrottledWarning } from '../support/log.js';
import { defineCounter, holdLabel } from '../support/metrics.js';
import type { Span, Tracer } from '../wire/trace.js';
import { awaitsSigning, conditionsOf, CSRS, toSignRequest } from './csr.js';
import { decide, type Settlement } from './decide.js';

const WORKERS_PER_SIGNER = 4;
const MAX_UNWRITTEN = 256;
const UNWRITTEN_TTL_MS = 300_000;
const RESULTS = ['issued', 'refused', 'superseded', 'failure'] as const;
type Result = (typeof RESULTS)[number];

const attempts = defineCounter<'signer' | 'result'>('csr_attempts_total', 'Attempts to settle a CSR, by result.');

export interface SigningOptions extends ControllerHost {
  entries: readonly SigningEntry[];
  tracer: Tracer | undefined;
  ask(plugin: string, request: SignRequest, context: ReviewContext): Promise<Answer<SignResponse>>;
  /** Why the CSRs of one signer name cannot be watched, or undefined once they can. */
  onProblem(signerName: string, problem: string | undefined): void;
}

/** Settles the CSRs of one signer name, with workers of its own, so that a slow signer holds up no other. */
class SignerController {
  private readonly informer: Informer;
  private readonly events: EventRecorder;
  private readonly warn: ReturnType<typeof createThrottledWarning>;
  /** By uid, so that a write that fails does not cost the signer another certificate. */
  private readonly unwritten = new LRUCache<string, Settlement>({ max: MAX_UNWRITTEN, ttl: UNWRITTEN_TTL_MS });

  constructor(
    private readonly entry: SigningEntry,
    private readonly client: KubeClient,
    private readonly options: SigningOptions,
  ) {
    this.events = new EventRecorder(client, CSRS);
    this.warn = createThrottledWarning(client.log);
    const queue = new WorkQueue({
      signal: client.signal,
      concurrency: WORKERS_PER_SIGNER,
      work: (key) => this.work(key),
      onError: (key, error) => this.warn({ csr: key, problem: messageOf(error) }, 'signing failed; it is tried again'),
    });
    this.informer = new Informer({
      client,
      resource: CSRS,
      fieldSelector: `spec.signerName=${entry.signerName}`,
      onChange(changes) {
        // With the uid in the key, a new request does not inherit the back-off of a deleted one of the same name.
        for (const { name, object } of changes)
          if (object && awaitsSigning(object)) queue.add(`${name}/${object.metadata.uid}`);
      },
      onProblem: (problem) => options.onProblem(entry.signerName, problem),
    });
  }

  start(): void {
    this.client.signal.addEventListener('abort', holdLabel('signer', this.entry.signerName));
    for (const result of RESULTS) attempts.with({ signer: this.entry.signerName, result });
    this.informer.start();
  }

  private async work(key: string): Promise<void> {
    const [name = '', uid] = key.split('/');
    const csr = this.informer.objects.get(name);
    if (!csr || csr.metadata.uid !== uid || !awaitsSigning(csr)) return;

    const { signerName, plugin } = this.entry;
    const span = this.options.tracer?.start('CertificateSigningRequest');
    const requestId = randomUUID();
    const end = (result: Result, failure?: string): void => {
      attempts.with({ signer: signerName, result }).value++;
      span?.end(
        {
          'kubeauth.request_id': requestId,
          'kubeauth.signer': signerName,
          'kubeauth.plugin': plugin,
          'kubeauth.result': result,
        },
        failure,
      );
      if (!failure)
        this.client.log.info({ csr: name, signerName, plugin, requestId, result }, 'signing request settled');
    };
    try {
      end(await this.settle(csr, requestId, span));
    } catch (error) {
      end('failure', messageOf(error));
      await this.showError(csr, messageOf(error));
      throw error;
    }
  }

  private async settle(csr: KubeObject, requestId: string, span: Span | undefined): Promise<Result> {
    const { uid } = csr.metadata;
    const settlement =
      this.unwritten.get(uid) ??
      (await decide(toSignRequest(csr, requestId), this.entry.allowReserved, (request) => this.ask(request, span)));
    this.unwritten.set(uid, settlement, { noUpdateTTL: true });
    if (!(await this.client.patchStatus(CSRS, csr, statusFor(csr, settlement)))) return 'superseded';
    this.unwritten.delete(uid);
    if ('certificate' in settlement) return 'issued';
    await this.showError(csr, settlement.message);
    return 'refused';
  }

  private async ask(request: SignRequest, span: Span | undefined): Promise<Answer<SignResponse>> {
    const { signal } = this.client;
    const cancellation = new Cancellation();
    const cancel = (): void => cancellation.cancel();
    signal.addEventListener('abort', cancel);
    try {
      const context = createContext({ purpose: 'review', id: request.requestId, cancellation, span });
      return await this.options.ask(this.entry.plugin, request, context);
    } finally {
      signal.removeEventListener('abort', cancel);
    }
  }

  private showError(csr: KubeObject, message: string): Promise<void> {
    return this.events.record(csr, { type: 'Warning', reason: 'SigningError', message });
  }
}

function statusFor(csr: KubeObject, settlement: Settlement): object {
  if ('certificate' in settlement) return { certificate: Buffer.from(settlement.certificate).toString('base64') };
  const failed = { type: 'Failed', status: 'True', ...settlement, lastUpdateTime: timestamp() };
  return { conditions: [...conditionsOf(csr), failed] };
}

/** Runs in the background until the signal aborts. All its state is on the CSRs, so a restart loses none. */
export function startSigning(options: SigningOptions): void {
  const client = new KubeClient('csr-signer', options);
  for (const entry of options.entries) new SignerController(entry, client, options).start();
}
