/** Keeps the quick tier true: no process starts until a test file has imported allow-processes.ts. */
import childProcess from 'node:child_process';
import { syncBuiltinESMExports } from 'node:module';

export const processGuard = { isOpen: false, refused: [] };

function guard(owner, name) {
  const original = owner[name];
  owner[name] = function (...args) {
    if (processGuard.isOpen) return original.apply(this, args);
    processGuard.refused.push(args[0].file ?? args[0]);
    throw new Error('this test starts a process; import test/support/allow-processes.js in its file');
  };
}

// Every function that starts a process without waiting for it calls this method.
guard(childProcess.ChildProcess.prototype, 'spawn');
for (const name of ['spawnSync', 'execSync', 'execFileSync']) guard(childProcess, name);
syncBuiltinESMExports();
