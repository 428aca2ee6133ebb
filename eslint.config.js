import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';
import imports from './scripts/eslint-imports.js';

const BASE = ['support', 'files', 'net', 'wire'];

/** What each folder of src/ may import besides itself and gen/. docs/architecture.md gives each folder's job. */
const DIRECTIONS = {
  support: [],
  wire: ['support'],
  files: ['support'],
  cel: ['support'],
  net: ['support', 'files'],
  sdk: BASE,
  kube: BASE,
  plugins: [...BASE, 'cel', 'kube', 'sdk'],
  config: [...BASE, 'plugins', 'sdk'],
  conformance: [...BASE, 'client', 'config', 'sdk'],
  client: [...BASE, 'type plugins'],
  engine: ['support', 'wire', 'client', 'type config'],
  telemetry: [...BASE, 'type config', 'type engine'],
  webhook: [...BASE, 'engine', 'type config'],
  proxy: [...BASE, 'engine', 'type config'],
  admin: [...BASE, 'type engine', 'telemetry'],
  signing: [...BASE, 'engine', 'kube', 'type client', 'type config'],
  runtime: [
    ...BASE,
    'admin',
    'client',
    'config',
    'engine',
    'plugins',
    'proxy',
    'setup',
    'signing',
    'telemetry',
    'webhook',
  ],
  setup: [...BASE, 'config', 'engine'],
  offline: [...BASE, 'cel', 'client', 'config', 'engine', 'plugins', 'runtime', 'sdk', 'setup'],
  dev: [...BASE, 'runtime', 'setup'],
  cli: [...BASE, 'config', 'conformance', 'dev', 'offline', 'plugins', 'runtime', 'sdk', 'setup'],
};

const USE_NET =
  'Use HttpClient, ApiServer, TlsListener or tlsConnectOptions from net/, which trust and proxy as Go does.';
const CLIENT_EXPORTS = ['default', 'request', 'get', 'Agent', 'globalAgent', 'ClientRequest', 'connect'];
const NETWORK_MODULES = '^((node:)?(tls|https)|undici|node-fetch|axios|got|ws|@kubernetes.client-node)$';

export default defineConfig(
  { ignores: ['build/', 'dist/', 'gen/', '**/gen/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { 'no-undef': 'off', eqeqeq: 'error' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/no-non-null-assertion': 'error' },
  },
  {
    files: ['{src,bench,examples,scripts}/**/*.ts'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { imports },
    rules: { 'imports/direction': ['error', DIRECTIONS], 'imports/no-cycle': 'error' },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/net/**'],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: NETWORK_MODULES, allowTypeImports: true, message: USE_NET },
            { regex: '^(node:)?http2?$', importNames: CLIENT_EXPORTS, allowTypeImports: true, message: USE_NET },
          ],
        },
      ],
      'no-restricted-globals': ['error', ...['fetch', 'WebSocket'].map((name) => ({ name, message: USE_NET }))],
      'no-restricted-syntax': [
        'error',
        ...[
          `ImportExpression[source.value=/${NETWORK_MODULES}|^(node:)?http2?$/]`,
          'MemberExpression[property.name="createSsl"]',
          'MemberExpression[object.name="globalThis"][property.name="fetch"]',
        ].map((selector) => ({ selector, message: USE_NET })),
      ],
    },
  },
  {
    files: ['src/engine/**'],
    rules: {
      '@typescript-eslint/no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^node:(fs|net|tls|http|dns|child_process)', message: 'engine/ does no I/O.' }] },
      ],
    },
  },
);
