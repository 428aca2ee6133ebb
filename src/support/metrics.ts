/**
 * Metric handles. OpenTelemetry JS has no bound instruments and hashes the attributes at every record, so values are
 * kept in plain fields here, and telemetry/ hands them to OpenTelemetry at each scrape.
 */

export const LATENCY_BOUNDS_SECONDS: readonly number[] = [
  0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10,
];

export class NumberSeries {
  value = 0;
}

export class Histogram {
  readonly counts: number[] = new Array<number>(LATENCY_BOUNDS_SECONDS.length + 1).fill(0);
  count = 0;
  sumSeconds = 0;

  observeMs(ms: number): void {
    const seconds = ms / 1000;
    let bucket = 0;
    while (seconds > (LATENCY_BOUNDS_SECONDS[bucket] ?? Infinity)) bucket++;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.count++;
    this.sumSeconds += seconds;
  }

  add(other: Histogram): void {
    other.counts.forEach((count, bucket) => (this.counts[bucket] = (this.counts[bucket] ?? 0) + count));
    this.count += other.count;
    this.sumSeconds += other.sumSeconds;
  }

  /** The upper bound of the bucket that holds the quantile, at most the last bound. 0 with no sample. */
  quantileMs(quantile: number): number {
    if (this.count === 0) return 0;
    let seen = 0;
    const bucket = this.counts.findIndex((count) => (seen += count) >= quantile * this.count);
    return (LATENCY_BOUNDS_SECONDS[Math.min(bucket, LATENCY_BOUNDS_SECONDS.length - 1)] ?? 0) * 1000;
  }
}

/** Labels whose values come and go with the configuration. Their series exist only while `holdLabel` holds the value. */
const HELD_LABELS = ['plugin', 'issuer', 'signer', 'access_role'] as const;
const holders = new Map<string, number>();

function isLive(labels: Partial<Record<string, string>>): boolean {
  return HELD_LABELS.every((label) => !labels[label] || holders.has(`${label}=${labels[label]}`));
}

/** Keeps the series that have this label until the returned function is called, once, by each holder. */
export function holdLabel(label: (typeof HELD_LABELS)[number], value: string): () => void {
  const key = `${label}=${value}`;
  holders.set(key, (holders.get(key) ?? 0) + 1);
  return () => {
    const left = (holders.get(key) ?? 1) - 1;
    if (left > 0) {
      holders.set(key, left);
      return;
    }
    holders.delete(key);
    for (const { series } of families) for (const [id, { labels }] of series) if (!isLive(labels)) series.delete(id);
  };
}

/** One metric and its series. Label values come from fixed lists or the configuration, never from a request. */
export class Family<Kind extends string, Series, Label extends string> {
  readonly name: string;
  readonly series = new Map<string, { labels: Record<Label, string>; data: Series }>();

  constructor(
    readonly kind: Kind,
    name: string,
    readonly help: string,
    private readonly create: () => Series,
  ) {
    this.name = `kube_auth_bridge_${name}`;
  }

  /** The series with these labels. Hot paths keep the result. */
  with(labels: Record<Label, string>): Series {
    const key = JSON.stringify(Object.entries(labels).sort());
    const entry = this.series.get(key) ?? { labels, data: this.create() };
    // A call that ends after its plugin was removed must not bring the series back.
    if (isLive(labels)) this.series.set(key, entry);
    return entry.data;
  }
}

export type AnyFamily = Family<'counter' | 'gauge', NumberSeries, never> | Family<'histogram', Histogram, never>;

/** Every metric of this process. */
export const families: AnyFamily[] = [];

function register<F extends AnyFamily>(family: F): F {
  families.push(family);
  return family;
}

/** `name` comes without the `kube_auth_bridge_` prefix, and ends in `_total`. */
export function defineCounter<Label extends string>(
  name: string,
  help: string,
): Family<'counter', NumberSeries, Label> {
  return register(new Family<'counter', NumberSeries, Label>('counter', name, help, () => new NumberSeries()));
}

export function defineGauge<Label extends string>(name: string, help: string): Family<'gauge', NumberSeries, Label> {
  return register(new Family<'gauge', NumberSeries, Label>('gauge', name, help, () => new NumberSeries()));
}

export function defineHistogram<Label extends string>(
  name: string,
  help: string,
): Family<'histogram', Histogram, Label> {
  return register(new Family<'histogram', Histogram, Label>('histogram', name, help, () => new Histogram()));
}
