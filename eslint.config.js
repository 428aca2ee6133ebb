import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';
import imports from './scripts/eslint-imports.js';

const BASE = ['support', 'files', 'net', 'wire'];
const CORE = [...BASE, 'review', 'workers', 'kubernetes/model'];
const FRONT = [...CORE, 'engine', 'fronts', 'fronts/http', 'type config'];

/** What each folder of src/ may import besides itself and gen/. docs/architecture.md gives each folder's job. */
const DIRECTIONS = {
  support: [],
  wire: ['support'],
  review: ['support', 'wire'],
  files: ['support'],
  workers: ['support', 'files'],
  cel: ['support'],
  net: ['support', 'files'],
  sdk: [...BASE, 'kubernetes/model'],
  'kubernetes/model': ['support', 'cel', 'review'],
  'kubernetes/client': CORE,
  plugins: [...CORE, 'cel', 'kubernetes/client', 'sdk'],
  config: [...CORE, 'plugins', 'sdk'],
  conformance: [...CORE, 'client', 'config', 'sdk'],
  client: [...BASE, 'review', 'type plugins'],
  engine: ['support', 'wire', 'review', 'kubernetes/model', 'client', 'type config'],
  telemetry: [...CORE, 'engine', 'type config'],
  'fronts/http': BASE,
  'fronts/webhook': [...FRONT, 'setup', 'telemetry'],
  'fronts/proxy': [...FRONT, 'telemetry'],
  'fronts/admin': [...FRONT, 'telemetry'],
  // Only these files know both fronts. Everything else reaches a front through them.
  fronts: [...FRONT, 'type telemetry', 'fronts/webhook', 'fronts/proxy'],
  signing: [...CORE, 'engine', 'kubernetes/client', 'type client', 'type config'],
  runtime: [
    ...CORE,
    'client',
    'config',
    'engine',
    'fronts',
    'fronts/admin',
    'fronts/http',
    'plugins',
    'signing',
    'telemetry',
  ],
  setup: [...CORE, 'config', 'engine', 'plugins'],
  analysis: [...CORE, 'client', 'config', 'engine', 'fronts', 'plugins', 'runtime', 'setup'],
  access: [...CORE, 'kubernetes/client', 'plugins'],
  dev: [...CORE, 'runtime', 'setup'],
  cli: [
    ...CORE,
    'access',
    'analysis',
    'config',
    'conformance',
    'dev',
    'fronts',
    'fronts/admin',
    'plugins',
    'runtime',
    'sdk',
    'setup',
  ],
};

const USE_NET =
  'Use HttpClient, KubeconfigClient, TlsListener or tlsConnectOptions from net/, which trust and proxy as Go does.';
const CLIENT_EXPORTS = ['default', 'request', 'get', 'Agent', 'globalAgent', 'ClientRequest', 'connect'];
/** A selector cannot hold a slash, so `\x2f` stands for the one before a file within a library. */
const NETWORK_MODULES = '^((node:)?(tls|https)|undici|node-fetch|axios|got|ws|@kubernetes.client-node)($|\\x2f)';

const DENSE_FORMS = [
  'VariableDeclarator[id.type="ArrayPattern"][init.type="ArrayExpression"]:not(:has(ArrayExpression > SpreadElement))',
  'AssignmentExpression[left.type="ArrayPattern"][right.type="ArrayExpression"]',
  'ReturnStatement > UnaryExpression[operator="void"]',
].map((selector) => ({ selector, message: 'Write one statement for each step.' }));

export default defineConfig(
  { ignores: ['.stryker-tmp/', 'build/', 'dist/', 'gen/', '**/gen/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { 'no-undef': 'off', eqeqeq: 'error' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/no-non-null-assertion': 'error', 'no-restricted-syntax': ['error', ...DENSE_FORMS] },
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
        ...DENSE_FORMS,
      ],
    },
  },
  {
    files: ['src/engine/**', 'src/kubernetes/model/**'],
    rules: {
      '@typescript-eslint/no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^node:(fs|net|tls|http|dns|child_process)', message: 'This folder does no I/O.' }] },
      ],
    },
  },
);
