import { toolset, TOOLSETS } from './toolsets.js';

/** Installs once, before test files that run side by side could race to. */
export async function setup() {
  for (const name of Object.keys(TOOLSETS)) await toolset(name);
}
