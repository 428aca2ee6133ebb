/** W3C trace context, as it travels to a plugin. Either field is empty when absent. */
export interface TraceHeaders {
  readonly traceparent: string;
  readonly tracestate: string;
}

export type SpanAttributes = Record<string, string | number | boolean | undefined>;

/** The little of a span that the bridge needs, so that only telemetry/ loads OpenTelemetry. */
export interface Span {
  readonly traceId: string;
  readonly sampled: boolean;
  readonly headers: TraceHeaders;
  /** A span for a call to a plugin. */
  child(name: string): Span;
  end(attributes: SpanAttributes, failure?: string): void;
}

export interface Tracer {
  /** Starts a trace, or continues the caller's. */
  start(name: string, parent?: TraceHeaders): Span;
  /** Sends what is left, and waits only briefly for a dead collector. */
  close(): Promise<void>;
}
