import * as api from '@opentelemetry/api';
import { parseTraceParent, setGlobalErrorHandler } from '@opentelemetry/core';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import { messageOf } from '../support/errors.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import { packageVersion } from '../support/package-files.js';
import type { Span, SpanAttributes, TraceHeaders, Tracer } from '../wire/trace.js';

const FLUSH_GRACE_MS = 3000;
const SERVER = { kind: api.SpanKind.SERVER };
const CLIENT = { kind: api.SpanKind.CLIENT };

class OtelSpan implements Span {
  readonly traceId: string;
  readonly sampled: boolean;
  readonly headers: TraceHeaders;

  constructor(
    private readonly tracer: api.Tracer,
    private readonly span: api.Span,
  ) {
    const { traceId, spanId, traceState } = span.spanContext();
    this.traceId = traceId;
    this.sampled = span.isRecording();
    // Node reads headers as Latin-1, and gRPC metadata takes only printable ASCII.
    const tracestate = traceState?.serialize().replace(/[^ -~]/g, '') ?? '';
    this.headers = { traceparent: `00-${traceId}-${spanId}-${this.sampled ? '01' : '00'}`, tracestate };
  }

  child(name: string): Span {
    // An unsampled trace still reaches the plugin, which would otherwise start one of its own.
    if (!this.sampled) return this;
    return new OtelSpan(
      this.tracer,
      this.tracer.startSpan(name, CLIENT, api.trace.setSpan(api.ROOT_CONTEXT, this.span)),
    );
  }

  end(attributes: SpanAttributes, failure?: string): void {
    this.span.setAttributes(attributes);
    if (failure) this.span.setStatus({ code: api.SpanStatusCode.ERROR, message: failure });
    this.span.end();
  }
}

function contextOf(headers: TraceHeaders | undefined): api.Context {
  const parent = headers && parseTraceParent(headers.traceparent);
  if (!parent) return api.ROOT_CONTEXT;
  return api.trace.setSpanContext(api.ROOT_CONTEXT, {
    ...parent,
    isRemote: true,
    traceState: api.createTraceState(headers.tracestate),
  });
}

export async function createTracer(createExporter: () => Promise<SpanExporter>, log: Log): Promise<Tracer> {
  const warn = createThrottledWarning(log);
  const report = (error: unknown): void => warn({ problem: messageOf(error) }, 'cannot export spans');
  setGlobalErrorHandler(report);
  // The SDK reports a setting that it ignores only here. Further arguments are left out, as they may hold headers.
  const relay = (problem: string): void => warn({ problem }, 'OpenTelemetry has a warning');
  const logger = { error: relay, warn: relay, info: relay, debug: relay, verbose: relay };
  api.diag.setLogger(logger, { logLevel: api.DiagLogLevel.WARN, suppressOverrideMessage: true });
  const exporter = await createExporter();
  const resource = defaultResource()
    .merge(resourceFromAttributes({ 'service.name': 'kube-auth-bridge', 'service.version': packageVersion() }))
    .merge(detectResources({ detectors: [envDetector] }));
  const provider = new BasicTracerProvider({ resource, spanProcessors: [new BatchSpanProcessor(exporter)] });
  const tracer = provider.getTracer('kube-auth-bridge');
  return {
    start: (name, parent) => new OtelSpan(tracer, tracer.startSpan(name, SERVER, contextOf(parent))),
    close: () =>
      new Promise((resolve) => {
        setTimeout(resolve, FLUSH_GRACE_MS).unref();
        void provider.shutdown().catch(report).then(resolve);
      }),
  };
}
