/** A command's way to one cluster, as the user of a kubeconfig. */
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import * as z from 'zod';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { ApiError } from '../kubernetes/client/api-error.js';
import { type ApiRequest, Connection } from '../kubernetes/client/connection.js';
import { kubeObject, type KubeObject, pathOf, type Resource } from '../kubernetes/client/objects.js';
import { HOW_TO_INSTALL } from '../kubernetes/model/access-objects.js';
import { readUser } from '../kubernetes/model/review-json.js';
import { ExplainedError, messageOf, UserError } from '../support/errors.js';
import { createLog } from '../support/log.js';

const POLL_MS = 200;
const PAGE_SIZE = '500';
const SELF_REVIEWS = {
  apiVersion: 'authentication.k8s.io/v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
};

const page = z.object({ metadata: z.object({ continue: z.string().optional() }), items: z.array(kubeObject) });
const heldBack = z.object({ metadata: z.object({ finalizers: z.array(z.string()) }) });
const selfReview = z.object({ status: z.object({ userInfo: z.unknown() }) });

export interface Target {
  kubeconfig?: string | undefined;
  context?: string | undefined;
}

/** The cluster's refusal, or its silence, in words for the user. */
export class ClusterError extends ExplainedError {
  override readonly name = 'ClusterError';
  readonly code = 'CLUSTER_ERROR';

  constructor(
    message: string,
    /** Undefined if there was no answer. */
    readonly status: number | undefined,
  ) {
    super(message);
  }
}

/** As kubectl finds them. */
function listDefaultFiles(): [string, ...string[]] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const [first = listed[0] ?? join(homedir(), '.kube', 'config'), ...others] = listed.filter((file) =>
    existsSync(file),
  );
  return [first, ...others];
}

/** With an empty name, as from an unset variable, the path would mean every object. */
function pathOfOne(resource: Resource, name: string): string {
  if (/^[a-z0-9][a-z0-9.-]*$/.test(name)) return pathOf(resource, name);
  throw new UserError(`${JSON.stringify(name)} is not the name of an ${resource.kind}; give one that "list" shows`);
}

export class Session {
  /** As messages name the cluster. */
  readonly title: string;
  private readonly lifetime = new AbortController();
  private readonly connection: Connection;

  constructor({ kubeconfig: given, context }: Target) {
    const [kubeconfig, ...laterFiles] = given === undefined ? listDefaultFiles() : [given];
    this.title = [given ?? (context ? '' : kubeconfig), context && `context ${context}`].filter(Boolean).join(', ');
    this.connection = new Connection({
      kubeconfig,
      choice: { context, laterFiles },
      controller: 'command',
      log: createLog('silent'),
      board: undefined,
      signal: this.lifetime.signal,
    });
  }

  close(): void {
    this.lifetime.abort();
  }

  async whoAmI(): Promise<UserInfo> {
    return readUser(selfReview.parse(await this.post(SELF_REVIEWS, {})).status.userInfo);
  }

  /** The apiserver ends the name with a few letters of its own. */
  async create(resource: Resource, nameParts: readonly string[], spec: object): Promise<KubeObject> {
    const words = nameParts.flatMap((part) => part.toLowerCase().match(/[a-z0-9]+/g) ?? []);
    const generateName = `${words.join('-').slice(0, 50).replace(/-$/, '')}-`;
    return kubeObject.parse(await this.post(resource, { metadata: { generateName }, spec }));
  }

  async get(resource: Resource, name: string): Promise<KubeObject> {
    return kubeObject.parse(await this.send({ path: pathOfOne(resource, name) }));
  }

  async list(resource: Resource): Promise<KubeObject[]> {
    const objects: KubeObject[] = [];
    let from: string | undefined;
    do {
      const query = { limit: PAGE_SIZE, continue: from };
      const { metadata, items } = page.parse(await this.send({ path: pathOf(resource), query }));
      objects.push(...items);
      from = metadata.continue;
    } while (from);
    return objects;
  }

  async remove(resource: Resource, name: string): Promise<void> {
    const reply = await this.send({ method: 'DELETE', path: pathOfOne(resource, name) });
    const [finalizer] = heldBack.safeParse(reply).data?.metadata.finalizers ?? [];
    if (finalizer === undefined) return;
    throw new UserError(
      `${this.title}: the ${resource.kind} ${name} stays because of its finalizer ${finalizer}; remove that with "kubectl edit ${resource.plural} ${name}"`,
    );
  }

  post(resource: Resource, fields: object): Promise<unknown> {
    const { apiVersion, kind } = resource;
    return this.send({ method: 'POST', path: pathOf(resource), body: { apiVersion, kind, ...fields } });
  }

  private async send(request: ApiRequest): Promise<unknown> {
    try {
      return await this.connection.send(request);
    } catch (error) {
      if (error instanceof UserError) throw error;
      const status = error instanceof ApiError ? error.status : undefined;
      throw new ClusterError(`${this.title}: ${messageOf(error)}${adviseOn(status, messageOf(error))}`, status);
    }
  }
}

function adviseOn(status: number | undefined, message: string): string {
  if (status === undefined || status === 401) return '; check that "kubectl auth whoami" works with that kubeconfig';
  return status === 404 && !message.includes('" not found') ? `; ${HOW_TO_INSTALL}` : '';
}

/** Asks until the answer is not undefined, or the time is up. */
export async function pollFor<Found>(
  timeoutMs: number,
  find: () => Promise<Found | undefined>,
): Promise<Found | undefined> {
  const started = performance.now();
  for (;;) {
    const found = await find();
    const waitedMs = performance.now() - started;
    if (found !== undefined || waitedMs >= timeoutMs) return found;
    // Someone may wait an hour for a colleague, and every question is a line in the audit log.
    await setTimeout(Math.min(5 * POLL_MS, POLL_MS + waitedMs / 60));
  }
}

export async function withSession<Result>(target: Target, use: (session: Session) => Promise<Result>): Promise<Result> {
  const session = new Session(target);
  try {
    return await use(session);
  } catch (error) {
    if (!(error instanceof z.ZodError)) throw error;
    throw new UserError(`${session.title}: the answer is not an apiserver's; check the kubeconfig's server`);
  } finally {
    session.close();
  }
}
