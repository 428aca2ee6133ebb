import { status as Status, type Client, type ClientReadableStream, type StatusObject } from '@grpc/grpc-js';
import type { WatchResponse } from '../../gen/kubeauth/plugin/v1/plugin.js';
import { deserializer, methods, serializer } from '../wire/methods.js';
import { limitProblems } from '../wire/problems.js';
import { cleanText } from '../support/text.js';

/** Follows one address's Watch stream. */
export class RevisionWatch {
  /** "unknown" until the plugin has sent its state or shown that it has no Watch, and again once the stream is lost. */
  state: 'unknown' | 'live' | 'absent' = 'unknown';
  revision = '';
  message = '';
  problems: string[] = [];
  partlyReady = false;
  private stream: ClientReadableStream<WatchResponse> | undefined;

  constructor(
    private readonly client: Client,
    private readonly onRevisionChange: () => void,
  ) {}

  /** Opens the stream, unless it is open or known to be absent. */
  ensure(): void {
    if (this.stream || this.state === 'absent') return;
    const { path, request, response } = methods.watch;
    const stream = this.client.makeServerStreamRequest(path, serializer(request), deserializer(response), {});
    this.stream = stream;
    stream.on('data', ({ revision, message, problems, partlyReady = false }: WatchResponse) => {
      if (this.stream !== stream) return;
      this.message = cleanText(message);
      this.problems = limitProblems(problems);
      this.partlyReady = partlyReady;
      this.set('live', revision);
    });
    stream.on('error', () => undefined);
    stream.on('status', ({ code }: StatusObject) => {
      if (this.stream !== stream) return;
      this.reset();
      if (code === Status.UNIMPLEMENTED) this.set('absent', '');
    });
  }

  reset(): void {
    const { stream } = this;
    this.stream = undefined;
    this.message = '';
    this.problems = [];
    this.partlyReady = false;
    stream?.cancel();
    this.set('unknown', '');
  }

  allows(revision: string): boolean {
    return this.state === 'absent' || (this.state === 'live' && this.revision === revision);
  }

  private set(state: RevisionWatch['state'], revision: string): void {
    if (state === this.state && revision === this.revision) return;
    this.state = state;
    this.revision = revision;
    this.onRevisionChange();
  }
}
