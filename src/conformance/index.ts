export { formatJunit, formatReport, type CaseResult, type ConformanceReport, type Latency } from './report.js';
export { runConformance, type ConformanceOptions } from './run.js';
