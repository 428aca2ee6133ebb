import type { sendUnaryData, Server, ServerUnaryCall } from '@grpc/grpc-js';
import { Cancellation } from '../support/cancellation.js';
import type { Call } from '../wire/calls.js';
import { deserializer, serializer, type Method } from '../wire/methods.js';
import { codeNumber } from '../wire/status.js';
import { callInTrace } from '../wire/trace-context.js';
import { toPluginError } from './handlers.js';

export function serveUnary<Request, Response>(
  server: Server,
  method: Method<Request, Response>,
  call: Call<Request, Response>,
): void {
  const handle = (unary: ServerUnaryCall<Request, Response>, reply: sendUnaryData<Response>): void => {
    const cancellation = new Cancellation();
    // grpc-js also reports "cancelled" after a call that ended well.
    let answered = false;
    unary.on('cancelled', () => answered || cancellation.cancel());
    const [traceparent] = unary.metadata.get('traceparent');
    const trace = traceparent
      ? { traceparent: String(traceparent), tracestate: unary.metadata.get('tracestate').join() }
      : undefined;
    const timeoutMs = Number(unary.getDeadline()) - Date.now();
    callInTrace(call, unary.request, { timeoutMs, cancellation, trace }).then(
      (response) => {
        answered = true;
        reply(null, response);
      },
      (error: unknown) => {
        answered = true;
        const { code, message } = toPluginError(error);
        // The round trip replaces a lone surrogate, on which grpc-js would throw.
        reply({ code: codeNumber(code), details: Buffer.from(message).toString() });
      },
    );
  };
  server.register(method.path, handle, serializer(method.response), deserializer(method.request), 'unary');
}
