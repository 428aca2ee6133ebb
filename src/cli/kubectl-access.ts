#!/usr/bin/env node
import { addAccessCommands } from './access.js';
import { createProgram, runProgram } from './program.js';

const program = createProgram('kubectl access');
addAccessCommands(program);
await runProgram(program);
