/** The cost of recording one review, with our metric handles and with OpenTelemetry's instruments. */
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { defineCounter, defineHistogram } from '../src/support/metrics.js';
import { format, markdownTable, median } from './figures.js';
import type { Workbench } from './workbench.js';

const REVIEWS = 200_000;

function microsecondsEach(record: (ms: number) => void): number {
  const started = performance.now();
  for (let review = 0; review < REVIEWS; review++) record(review % 7);
  return ((performance.now() - started) * 1000) / REVIEWS;
}

/** A review that calls one plugin records into two counters and two histograms. */
export function compareMetrics({ rounds }: Workbench): Promise<string> {
  const labels = { plugin: '', role: 'authorize', result: 'allow' };
  const meter = new MeterProvider({ readers: [new PrometheusExporter({ preventServerStart: true })] }).getMeter(
    'bench',
  );
  const theirs = ['a', 'b'].map((name) => [meter.createCounter(`${name}_total`), meter.createHistogram(name)] as const);
  const ours = ['a', 'b'].map(
    (name) => [defineCounter(`${name}_total`, '').with(labels), defineHistogram(name, '').with(labels)] as const,
  );
  const recorders: Record<string, (ms: number) => void> = {
    'Our handles'(ms) {
      for (const [counter, histogram] of ours) {
        counter.value++;
        histogram.observeMs(ms);
      }
    },
    "OpenTelemetry's instruments"(ms) {
      for (const [counter, histogram] of theirs) {
        counter.add(1, labels);
        histogram.record(ms, labels);
      }
    },
  };
  const rows = Object.entries(recorders).map(([name, record]) => [
    name,
    format(median(Array.from({ length: rounds }, () => microsecondsEach(record))), 2),
  ]);
  return Promise.resolve(markdownTable(['Recorded with', 'µs a review'], rows));
}
