import * as z from 'zod';
import { revisionOf } from '../../files/revision.js';
import { messageOf } from '../../support/errors.js';
import { createThrottledWarning } from '../../support/log.js';
import { cleanText } from '../../support/text.js';
import { tolerate } from './api-error.js';
import type { KubeClient } from './client.js';
import { pathOf, timestamp, type KubeObject, type Resource } from './objects.js';

const WRITE_ATTEMPTS = 3;

const storedEvent = z.object({ metadata: z.object({ resourceVersion: z.string() }), count: z.number().default(1) });

export interface Occurrence {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/**
 * Records events about one resource's objects. An object has one event for each reason, with a count and the latest
 * message, whichever replica writes it. It needs `create`, `get` and `patch` on events, which for cluster-scoped objects
 * are in the `default` namespace.
 */
export class EventRecorder {
  private readonly events: Resource;
  private readonly warn: ReturnType<typeof createThrottledWarning>;

  constructor(
    private readonly client: KubeClient,
    private readonly resource: Resource,
  ) {
    this.events = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespace: resource.namespace ?? 'default' };
    this.warn = createThrottledWarning(client.log);
  }

  /** Never rejects: an event that cannot be written is only logged. */
  async record({ metadata }: Pick<KubeObject, 'metadata'>, occurrence: Occurrence): Promise<void> {
    const cleaned = { ...occurrence, message: cleanText(occurrence.message) };
    try {
      for (let attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) if (await this.write(metadata, cleaned)) return;
    } catch (error) {
      if (this.client.signal.aborted) return;
      this.warn({ object: metadata.name, problem: messageOf(error) }, 'cannot record an event');
    }
  }

  /** False if another replica got in between. */
  private async write(about: KubeObject['metadata'], occurrence: Occurrence): Promise<boolean> {
    const { client, events } = this;
    const { apiVersion, kind, namespace } = this.resource;
    const name = `${client.controller}.${revisionOf(about.uid, occurrence.type, occurrence.reason)}`;
    const now = timestamp();
    const event = {
      metadata: { name },
      involvedObject: { apiVersion, kind, namespace, name: about.name, uid: about.uid },
      ...occurrence,
      source: { component: `kube-auth-bridge-${client.controller}` },
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    };
    if (await client.send({ method: 'POST', path: pathOf(events), body: event }).catch(tolerate(409))) return true;

    const path = pathOf(events, name);
    const found = await client.send({ path }).catch(tolerate(404));
    if (!found) return false;
    const { metadata, count } = storedEvent.parse(found);
    const body = { metadata, count: count + 1, message: occurrence.message, lastTimestamp: now };
    return (await client.send({ method: 'PATCH', path, body }).catch(tolerate(404, 409))) !== undefined;
  }
}
