import { dirname } from 'node:path';
import { DEBIAN_SETS, fromDebian, toolset, TOOLSETS } from './toolsets.js';

/** What cannot be had fails only the tests that need it, which try again. */
async function installEach(sets, install) {
  for (const name of Object.keys(sets)) await install(name).catch((error) => console.error(error.message));
}

/** Installs once, before test files that run side by side could race to. */
export async function setup() {
  await Promise.all([installEach(TOOLSETS, toolset), installEach(DEBIAN_SETS, fromDebian)]);
  const everyday = await toolset('everyday');
  process.env.PATH += `:${dirname(everyday('curl'))}`;
}
