/** Ends a stream between two of its messages, with one more that says why. */
import type { Readable, Writable } from 'node:stream';

/** Why the proxy ends a stream. */
export interface Ending {
  /** As in a Kubernetes `Status`. */
  code: 401 | 403 | 503;
  message: string;
  /** For where there is little room. */
  brief: string;
  /** Whether a watch is to end with no error. Its client then resumes it, where an error has it list everything again. */
  mayResume: boolean;
  requestId: string;
}

/** One stream's protocol, and the place that the stream has reached in it. */
export interface StreamFormat {
  readonly isBetweenMessages: boolean;
  /** Reads on from `from`, to the end of the current message or of the chunk, and returns where it stopped. */
  skipMessage(chunk: Buffer, from: number): number;
  encode(ending: Ending): Buffer;
}

/** Follows what is piped from the apiserver to the client. Make it as soon as the pipe is laid. */
export class FramedStream {
  private readonly follow = (chunk: Buffer): void => {
    for (let at = 0; at < chunk.length;) at = this.format.skipMessage(chunk, at);
  };

  constructor(
    private readonly from: Readable,
    private readonly to: Writable,
    private readonly format: StreamFormat,
  ) {
    from.on('data', this.follow);
  }

  /** The client gets the rest of the message that is under way, and no later one. The caller limits the wait for that. */
  end(ending: Ending): void {
    const { from, to, format } = this;
    if (to.writableEnded) return;
    from.unpipe(to).off('data', this.follow);
    const finish = (): void => {
      from.off('data', sendRest).pause();
      to.end(format.encode(ending));
    };
    const sendRest = (chunk: Buffer): void => {
      const hasRoom = to.write(chunk.subarray(0, format.skipMessage(chunk, 0)));
      if (format.isBetweenMessages) return finish();
      if (hasRoom) return;
      from.pause();
      to.once('drain', () => from.resume());
    };
    if (format.isBetweenMessages) finish();
    else from.on('data', sendRest).resume();
  }
}
