#!/usr/bin/env node
import { addAccess } from './access.js';
import { addCheck } from './check.js';
import { addDev } from './dev.js';
import { addDiff } from './diff.js';
import { addExplain } from './explain.js';
import { addInit } from './init.js';
import { addKubeconfig } from './kubeconfig.js';
import { addLock } from './lock.js';
import { addPlugin } from './plugin.js';
import { createProgram, runProgram } from './program.js';
import { addProve } from './prove.js';
import { addServe } from './serve.js';
import { addStatus } from './status.js';
import { addToken } from './token.js';
import { addUnused } from './unused.js';
import { addWhatCan } from './what-can.js';
import { addWhoCan } from './who-can.js';

// Each command imports its code when it runs, so that none pays for another's libraries.
const program = createProgram('kube-auth-bridge').description(
  "Answers kube-apiserver's TokenReview and SubjectAccessReview webhooks from gRPC plugins.",
);
for (const add of [
  addInit,
  addServe,
  addDev,
  addCheck,
  addProve,
  addDiff,
  addWhoCan,
  addWhatCan,
  addUnused,
  addStatus,
  addExplain,
  addLock,
  addAccess,
  addToken,
  addKubeconfig,
  addPlugin,
])
  add(program);

await runProgram(program);
