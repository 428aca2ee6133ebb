import type { Identity } from '../../sdk/answers.js';
import { PluginError } from '../../wire/status.js';
import { renderNames, toIdentity } from './identity.js';
import { Rejection } from '../rejection.js';
import type { BackendName } from './server-config.js';
import type { Setup } from './setup.js';
import type { Caller } from './sts.js';

export interface Login {
  identity: Identity;
  backend: BackendName;
}

/** Asks each back end in turn. The first that knows the caller, or lists the caller's account, decides. */
export async function mapCaller(caller: Caller, { config, backends, ec2 }: Setup): Promise<Login> {
  const isScrubbed = config.scrubbedAccounts.has(caller.accountId);
  for (const { name, backend } of backends) {
    // Moving on could give the caller a later back end's identity in place of this one's.
    if (!backend.table) throw new PluginError('UNAVAILABLE', `the ${name} back end has not loaded yet`);
    const mapping = backend.table.find(caller);
    if (mapping) {
      const names = await renderNames(mapping, caller, (id) => ec2.find(id));
      if (names.username === '') throw new Rejection(`the mapping in ${name} gives an empty username`);
      const prefix = config.reservedPrefixes.get(name)?.find((reserved) => names.username.startsWith(reserved));
      if (prefix) throw new Rejection(`the mapping in ${name} gives a username with the reserved prefix "${prefix}"`);
      return { identity: toIdentity(names, caller, isScrubbed), backend: name };
    }
    if (backend.table.accounts.has(caller.accountId)) {
      return {
        identity: toIdentity({ username: caller.principal.arn, groups: [] }, caller, isScrubbed),
        backend: name,
      };
    }
  }
  throw new Rejection(`${isScrubbed ? 'a principal of a scrubbed account' : caller.principal.arn} is not mapped`);
}
