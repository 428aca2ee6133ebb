import { servePlugin } from 'kube-auth-bridge/sdk';
import { plugin } from './plugin.js';

const { address } = await servePlugin(plugin, { listen: process.argv[2] ?? 'unix:plugin.sock' });
console.log(`listening on ${address}`);
