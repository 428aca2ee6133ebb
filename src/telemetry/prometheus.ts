import { ValueType, type HrTime } from '@opentelemetry/api';
import { millisToHrTime } from '@opentelemetry/core';
import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { emptyResource } from '@opentelemetry/resources';
import { AggregationTemporality, DataPointType, type MetricData } from '@opentelemetry/sdk-metrics';
import { families, LATENCY_BOUNDS_SECONDS, type AnyFamily } from '../support/metrics.js';

const startTime = millisToHrTime(performance.timeOrigin);
const serializer = new PrometheusSerializer('', false, undefined, true, true);

function toMetricData(family: AnyFamily, endTime: HrTime): MetricData {
  const common = {
    descriptor: { name: family.name, description: family.help, unit: '', valueType: ValueType.DOUBLE },
    aggregationTemporality: AggregationTemporality.CUMULATIVE,
  };
  if (family.kind === 'histogram') {
    const dataPoints = [...family.series.values()].map(({ labels, data }) => {
      const value = {
        count: data.count,
        sum: data.sumSeconds,
        buckets: { boundaries: [...LATENCY_BOUNDS_SECONDS], counts: data.counts },
      };
      return { startTime, endTime, attributes: labels, value };
    });
    return { ...common, dataPointType: DataPointType.HISTOGRAM, dataPoints };
  }
  const dataPoints = [...family.series.values()].map(({ labels, data }) => ({
    startTime,
    endTime,
    attributes: labels,
    value: data.value,
  }));
  return family.kind === 'gauge'
    ? { ...common, dataPointType: DataPointType.GAUGE, dataPoints }
    : { ...common, dataPointType: DataPointType.SUM, isMonotonic: true, dataPoints };
}

/** Every metric, in Prometheus' text format. */
export function renderMetrics(): string {
  const endTime = millisToHrTime(Date.now());
  const metrics = families.filter(({ series }) => series.size > 0).map((family) => toMetricData(family, endTime));
  return serializer.serialize({
    resource: emptyResource(),
    scopeMetrics: [{ scope: { name: 'kube-auth-bridge' }, metrics }],
  });
}
