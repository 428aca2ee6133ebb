import { expect, test } from 'vitest';
import { packageFile } from '../src/support/package-files.js';
import { run } from './support/processes.js';

test('the linter refuses a client that is made outside net/', async () => {
  const lines = [
    "import { connect } from 'node:tls';",
    "import https from 'https';",
    "import { request } from 'node:http';",
    "import * as http2 from 'node:http2';",
    "import { Agent } from 'undici';",
    "import Client from 'undici/lib/dispatcher/client.js';",
    "await import('undici/lib/dispatcher/client.js');",
    "await import('node:https');",
    "await fetch('');",
    'credentials.createSsl();',
  ];
  const text = [...lines, "import { createServer, type Server } from 'node:http';"].join('\n');
  const refusedLines = async (filePath) => {
    const args = ['eslint', '--format', 'json', '--stdin', '--stdin-filename', filePath];
    const [{ messages }] = JSON.parse((await run('npx', args, { input: text, cwd: packageFile() })).stdout);
    return [...new Set(messages.filter(({ message }) => message.includes('from net/')).map(({ line }) => line))];
  };
  expect(await refusedLines('src/runtime/bridge.ts')).toEqual(lines.map((_, index) => index + 1));
  expect(await refusedLines('src/net/listen.ts')).toEqual([]);
});
