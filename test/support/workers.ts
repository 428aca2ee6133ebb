import { readFileSync } from 'node:fs';
import { vi } from 'vitest';
import './allow-processes.js';
import { onCleanup } from './cleanup.js';

function readProc(path) {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
    return '';
  }
}

/** The ids of the worker processes that a bridge has started. */
export function workersOf(pid) {
  const children = readProc(`${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
  return children.filter((child) => readProc(`${child}/cmdline`).includes('worker-main')).map(Number);
}

/** Stops the next worker of that bridge in its tracks. `send` gives it another signal, such as SIGCONT. */
export async function holdNextWorker(pid) {
  const worker = await vi.waitUntil(() => workersOf(pid)[0], { timeout: 30_000, interval: 2 });
  const send = (signal) => workersOf(pid).includes(worker) && process.kill(worker, signal);
  send('SIGSTOP');
  onCleanup(() => send('SIGKILL'));
  return { send };
}
