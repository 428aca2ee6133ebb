import { status as Status, type ClientReadableStream, type StatusObject } from '@grpc/grpc-js';

/** All that has come on a stream, and a way to wait for more. */
export class Inbox<Message> {
  readonly messages: Message[] = [];
  /** Set once the stream has ended and all of its messages are here. */
  status: StatusObject | undefined;
  private wake: () => void = () => undefined;

  constructor(
    private readonly stream: ClientReadableStream<Message>,
    private readonly timeoutMs: number,
  ) {
    stream.on('data', (message: Message) => {
      this.messages.push(message);
      this.wake();
    });
    stream.on('error', () => undefined);
    stream.on('status', (status: StatusObject) => {
      setImmediate(() => {
        this.status = status;
        this.wake();
      });
    });
  }

  /** Whether `holds` came true before the stream ended or fell silent for the timeout. */
  async until(holds: () => boolean): Promise<boolean> {
    while (!holds() && !this.status) {
      const woken = await new Promise<boolean>((resolve) => {
        const timer = setTimeout(resolve, this.timeoutMs, false);
        this.wake = (): void => {
          clearTimeout(timer);
          resolve(true);
        };
      });
      if (!woken) break;
    }
    return holds();
  }

  /** How the stream stands, for a report. */
  get state(): string {
    return this.status
      ? `the stream ended with status ${Status[this.status.code]} ${this.status.details}`.trim()
      : 'the stream is still open';
  }

  close(): void {
    this.stream.cancel();
  }
}
