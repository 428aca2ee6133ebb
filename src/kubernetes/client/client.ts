import type { IncomingMessage } from 'node:http';
import type { Log } from '../../support/log.js';
import type { StatusBoard } from '../../support/status-board.js';
import { hasStatus, tolerate } from './api-error.js';
import { Connection, readJson, type ApiRequest } from './connection.js';
import { pathOf, type KubeObject, type Resource } from './objects.js';
import { ServiceAccount } from './service-account.js';

export interface KubernetesSettings {
  /** Absent: the pod's own service account. */
  kubeconfig?: string | undefined;
  /** Absent: every controller uses the base credentials. */
  serviceAccountNamespace?: string | undefined;
}

export interface ControllerHost {
  kubernetes: KubernetesSettings;
  log: Log;
  board?: StatusBoard;
  signal: AbortSignal;
}

/**
 * One controller's way to the apiserver. With `serviceAccountNamespace` it acts as the service account named after the
 * controller, otherwise with the base credentials. Making one reads no file and reaches no network.
 */
export class KubeClient {
  readonly log: Log;
  /** Ends the controller, with its informers and queues. */
  readonly signal: AbortSignal;
  private readonly connection: Connection;
  private readonly account: ServiceAccount | undefined;

  constructor(
    readonly controller: string,
    { kubernetes, log, board, signal }: ControllerHost,
  ) {
    this.log = log.child({ controller });
    this.signal = signal;
    const { kubeconfig, serviceAccountNamespace: namespace } = kubernetes;
    const connection = (this.connection = new Connection({ kubeconfig, controller, log: this.log, board, signal }));
    if (namespace) this.account = new ServiceAccount({ connection, namespace, name: controller, signal });
  }

  /** The reply, with its body unread. It throws an ApiError for any status but success. */
  async open(request: ApiRequest): Promise<IncomingMessage> {
    const { account, connection } = this;
    if (!account) return connection.open(request);
    const token = await account.token();
    try {
      return await connection.open(request, token);
    } catch (error) {
      if (!hasStatus(error, 401)) throw error;
      account.discard(token);
      return connection.open(request, await account.token());
    }
  }

  async send(request: ApiRequest): Promise<unknown> {
    return readJson(await this.open(request));
  }

  /**
   * Merges `status` into the object's, if the object is still at the version given; null removes a field. False means
   * that it has changed or gone, which its informer is about to report. It needs `patch` on the status subresource.
   */
  async patchStatus(resource: Resource, { metadata }: Pick<KubeObject, 'metadata'>, status: object): Promise<boolean> {
    const path = `${pathOf(resource, metadata.name)}/status`;
    const body = { metadata: { resourceVersion: metadata.resourceVersion }, status };
    return (await this.send({ method: 'PATCH', path, body }).catch(tolerate(404, 409))) !== undefined;
  }

  /** Deletes the object, unless it has changed since the version given. */
  async remove(resource: Resource, { metadata }: Pick<KubeObject, 'metadata'>): Promise<void> {
    const { name, uid, resourceVersion } = metadata;
    const body = { preconditions: { uid, resourceVersion } };
    await this.send({ method: 'DELETE', path: pathOf(resource, name), body }).catch(tolerate(404, 409));
  }
}
