import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isMap, isSeq, LineCounter, parse, parseDocument, stringify } from 'yaml';
import { YamlFile } from '../../src/files/yaml-file.js';
import { loadSettings } from '../../src/workers/settings-file.js';
import '../support/allow-processes.js';

const bomb = (levels) =>
  Array.from({ length: levels }, (_, n) => `k${n}: &k${n} [${Array(10).fill(n ? `*k${n - 1}` : 'x')}]`).join('\n');

test.each([
  ['a: 1\nb:\n  c: 1\n  c: 2\n', /^f:4: not valid YAML: duplicated/],
  ['{"a": 1,\n"a": 2}', /^f:2: not valid YAML: duplicated/],
  ['a: 1\n\n---\n\nb: 2\n', /^f:3: not valid YAML: a second document/],
  ['a: 1\nb: !admins\n', /^f:2: not valid YAML: an unknown alias or tag(?!.*admins)/],
  ['a: 1\r\nb: [x,\r\n\r\n', /^f:2: not valid YAML/],
  ['a:\n\tb: 1\n', /^f:2: not valid YAML: tab/],
  ['a: *none', /^f:1: not valid YAML: an unknown alias or tag(?!.*none)/],
  [bomb(12), /aliases expand to over/],
  [`a: &a ${'x'.repeat(100_000)}\nb: [${Array(1000).fill('*a')}]`, /aliases expand to over/],
  ['&a [*a]', /aliases expand to over/],
  ['['.repeat(100_000), /^f:1: not valid YAML: nesting/],
])('refusal %# gives the line and the cause', (text, message) => {
  expect(() => new YamlFile('f', text)).toThrow(message);
});

test('merge keys work, and dates, yes and __proto__ stay text', () => {
  const { data } = new YamlFile('f', '---\na: &a {x: 2024-01-01, y: yes}\nb: {<<: *a, y: no, __proto__: 1}\n...\n');
  expect(JSON.stringify(data.b)).toBe('{"x":"2024-01-01","y":"no","__proto__":1}');
});

function* placesIn(node, path = []) {
  const children = isMap(node)
    ? node.items.map(({ key, value }) => [String(key.value), key, value])
    : isSeq(node)
      ? node.items.map((item, index) => [index, item, item])
      : [];
  for (const [step, marker, value] of children) {
    yield [[...path, step], marker.range[0]];
    yield* placesIn(value, [...path, step]);
  }
}

test('data and lines agree with another parser, in every style and with any line ending', () => {
  const word = fc.oneof(fc.stringMatching(/^[a-z:#*&, -]{0,8}$/), fc.constantFrom('a\nb', '1', 'null', '012'));
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(fc.array(tie('value'), { maxLength: 4 }), fc.dictionary(word, tie('value'), { maxKeys: 4 })),
    value: fc.oneof({ maxDepth: 3 }, word, fc.integer(), fc.constant(null), tie('tree')),
  }));
  const style = fc.constantFrom(
    (value) => stringify(value),
    (value) => stringify(value, { indentSeq: false }),
    (value) => stringify(value, { collectionStyle: 'flow', lineWidth: 30 }),
    (value) => JSON.stringify(value, null, 2),
  );
  fc.assert(
    fc.property(tree, style, fc.constantFrom('\n', '\r\n', '\r'), (value, write, ending) => {
      const text = `# a comment\n\n${write(value)}`;
      const file = new YamlFile('f', text.replaceAll('\n', ending));
      expect(file.data).toEqual(parse(text));
      const lineCounter = new LineCounter();
      for (const [path, offset] of placesIn(parseDocument(text, { lineCounter }).contents))
        expect([path, file.lineOf(path)]).toEqual([path, lineCounter.linePos(offset).line]);
    }),
    { numRuns: 1000 },
  );
});

test('a large file of settings keeps its lines, and has a limit', async () => {
  const list = (length) => `# ${'x'.repeat(20_000)}\nlist:\n${'  - a\n'.repeat(length)}`;
  expect((await loadSettings({ name: 'f', text: list(49_000) })).lineOf(['list', 48_000])).toBe(48_003);
  await expect(loadSettings({ name: 'f', text: list(50_000) })).rejects.toThrow('f: has over 50000 values');
});
