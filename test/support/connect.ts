import { expect } from 'vitest';
import { RemotePlugin } from '../../src/client/remote.js';
import { parseAddress } from '../../src/net/address.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { createLog } from '../../src/support/log.js';
import { authorizeRequest } from './builtin.js';
import { onCleanup } from './cleanup.js';

/** The bridge's plugin client alone. With `transport`, it waits until that is in use on every address. */
export async function connectTo(addresses, { transport = undefined, ...options } = {}) {
  const endpoints = [addresses].flat().map((address) => parseAddress(address));
  const client = await RemotePlugin.connect({
    endpoints,
    streams: transport !== 'unary',
    log: createLog('silent'),
    ...options,
  });
  onCleanup(() => client.close());
  if (transport)
    await expect
      .poll(() => client.status())
      .toMatchObject({ transport, addresses: endpoints.map(() => ({ ready: true })) });
  const ask = (user, cancellation = new Cancellation()) =>
    client.calls.authorize(authorizeRequest(user, { verb: 'get' }), { timeoutMs: 60_000, cancellation });
  return { client, ask };
}
