import { servePlugin } from 'kube-auth-bridge-sdk';
import { plugin } from './plugin.js';

const dir = process.env.TLS_DIR;
const { address } = await servePlugin(plugin, {
  listen: process.argv[2] ?? 'unix:plugin.sock',
  tls: dir ? { cert: `${dir}/tls.crt`, key: `${dir}/tls.key`, clientCA: `${dir}/ca.crt` } : undefined,
  socketMode: 0o660,
});
console.log(`listening on ${address}`);
