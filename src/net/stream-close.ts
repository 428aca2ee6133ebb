import type { Http2Stream } from 'node:http2';

/**
 * Calls `listener` when the stream closes, and then drops the stream's listeners. Node frees a finished stream only in a
 * full collection, and until then each listener would keep its whole request in memory.
 */
export function onStreamClose(stream: Http2Stream, listener: () => void): void {
  stream.on('close', () => {
    listener();
    stream
      .removeAllListeners('data')
      .removeAllListeners('end')
      .removeAllListeners('aborted')
      .removeAllListeners('close');
  });
}
