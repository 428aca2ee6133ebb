import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const FOLDERS =
  'admin chain check cli client config conformance dev kube plugins runtime sdk setup signing support telemetry webhook'.split(
    ' ',
  );

/** Lets a folder of src/ import gen/, itself and the named folders, and only types from those under `types`. */
function layer(folder, allowed, { types = [], files = `src/${folder}/**`, more = [] } = {}) {
  const from = (names) => `^(\\.\\./)+(${names.join('|')})/`;
  const message = `${folder}/ may import only from ${['gen', ...allowed].join('/, ')}/.`;
  const banned = FOLDERS.filter((name) => name !== folder && !allowed.includes(name) && !types.includes(name));
  const patterns = [{ regex: from(banned), message }, ...more];
  if (types.length > 0) patterns.push({ regex: from(types), message, allowTypeImports: true });
  const dynamic = patterns.map(({ regex }) => ({
    selector: `ImportExpression[source.value=/${regex.replaceAll('/', '\\u002f')}/]`,
    message,
  }));
  return {
    files: [files],
    rules: {
      '@typescript-eslint/no-restricted-imports': ['error', { patterns }],
      'no-restricted-syntax': ['error', ...dynamic],
    },
  };
}

export default defineConfig(
  { ignores: ['dist/', 'gen/', '**/gen/'] },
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
  layer('support', []),
  layer('sdk', ['support']),
  layer('kube', ['support'], { types: ['sdk'] }),
  layer('plugins', ['sdk', 'kube', 'support'], {
    more: [{ regex: '^\\.\\./[^./][^/]*/', message: 'A built-in may not import another.' }],
  }),
  layer('client', ['sdk', 'support']),
  layer('chain', ['sdk', 'support'], {
    types: ['client', 'config'],
    more: [{ regex: '^node:(fs|net|tls|http|dns|child_process)', message: 'chain/ does no I/O.' }],
  }),
  layer('webhook', ['support'], { types: ['chain', 'config'] }),
  layer('signing', ['chain', 'kube', 'support'], { types: ['config', 'sdk'] }),
);
