import { context, createTraceState, trace } from '@opentelemetry/api';
import type { Call, CallOptions } from './calls.js';

const TRACEPARENT = /^[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/;

/** Makes a call inside the caller's trace, so that the plugin's own spans join it. */
export function callInTrace<Request, Response>(
  call: Call<Request, Response>,
  request: Request,
  options: CallOptions,
): Promise<Response> {
  const [, traceId, spanId, flags] = (options.trace && TRACEPARENT.exec(options.trace.traceparent)) ?? [];
  if (!traceId || !spanId || !flags) return call(request, options);
  const parent = trace.setSpanContext(context.active(), {
    traceId,
    spanId,
    traceFlags: parseInt(flags, 16),
    isRemote: true,
    traceState: options.trace?.tracestate ? createTraceState(options.trace.tracestate) : undefined,
  });
  return context.with(parent, call, undefined, request, options);
}
