import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { packageFile } from '../../../src/support/package-files.js';
import { run } from '../../support/processes.js';

// Under load, V8 does by itself what these intrinsics force. Cedar calls toJSON from within WebAssembly.
const PROGRAM = `
  const { withCedar } = await import(${JSON.stringify(pathToFileURL(packageFile('build/src/plugins/cedar/engine.js')))});
  const check = withCedar((cedar) => cedar.checkParsePolicySet);
  let isOptimized = false;
  const policies = { toJSON: () => (isOptimized && %DeoptimizeFunction(check), {}) };
  %PrepareFunctionForOptimization(check);
  for (let n = 0; n < 50; n++) check(policies);
  %OptimizeFunctionOnNextCall(check);
  check(policies);
  isOptimized = true;
  console.log(check(policies).type);
`;

test('the process survives a deoptimization during a call to Cedar', async () => {
  const result = await run(process.execPath, ['--allow-natives-syntax', '--input-type=module', '--eval', PROGRAM]);
  expect(result).toMatchObject({ status: 0, stdout: 'success\n' });
});
