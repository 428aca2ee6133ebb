import { isIP } from 'node:net';
import { Client, credentials, type ChannelOptions } from '@grpc/grpc-js';
import { formatAddress, type Address } from '../net/address.js';
import type { TlsPem } from '../net/tls-files.js';
import { tlsConnectOptions } from '../net/tls-options.js';
import { chainOf } from '../net/trust.js';
import { MAX_STREAM_MESSAGE_BYTES } from '../wire/methods.js';

export interface Target {
  /** A socket or an IP address, where the bridge has resolved a name. */
  address: Address;
  /** The name that the certificate must hold. */
  hostname: string;
  /** PEM text. */
  tls: TlsPem | undefined;
}

const OPTIONS: ChannelOptions = {
  'grpc.initial_reconnect_backoff_ms': 50,
  'grpc.max_reconnect_backoff_ms': 250,
  'grpc.max_receive_message_length': MAX_STREAM_MESSAGE_BYTES,
  // A proxy from the environment must never see tokens.
  'grpc.enable_http_proxy': 0,
  // With no service config, this resends only a call that the plugin never took, as when it crosses a GOAWAY.
  'grpc.enable_retries': 1,
  'grpc.enable_channelz': 0,
  'grpc.use_local_subchannel_pool': 1,
  'grpc.service_config_disable_resolution': 1,
};

/** `admit` gets the certificate chain of each new connection, and refuses it by returning false. */
export function openChannel({ address, hostname, tls }: Target, admit?: (chain: Buffer[]) => boolean): Client {
  const family = 'host' in address ? isIP(address.host) : 0;
  const target = family ? `ipv${family}:${formatAddress(address)}` : formatAddress(address);
  const authority = 'port' in address ? formatAddress({ host: hostname, port: address.port }) : hostname;
  const options = { ...OPTIONS, 'grpc.default_authority': authority };
  if (!tls) return new Client(target, credentials.createInsecure(), options);
  const { secureContext, checkServerIdentity } = tlsConnectOptions(hostname, tls);
  const secure = credentials.createFromSecureContext(secureContext, {
    checkServerIdentity: (host, peer) =>
      checkServerIdentity(host, peer) ??
      (admit?.(chainOf(peer)) === false ? new Error('its CA is no longer trusted') : undefined),
  });
  // TLS forbids an IP address as the server name that is sent.
  return new Client(target, secure, {
    ...options,
    'grpc.ssl_target_name_override': isIP(hostname) ? 'localhost' : hostname,
  });
}
