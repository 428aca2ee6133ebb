import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { analyse } from '../../../src/plugins/cedar/analysis.js';
import { compile } from '../../../src/plugins/cedar/compile.js';
import { withCedar } from '../../../src/plugins/cedar/engine.js';
import { shapeOf } from '../../../src/plugins/cedar/shape.js';
import { packageFile } from '../../../src/support/package-files.js';
import '../../support/allow-processes.js';

const schema = readFileSync(packageFile('schemas', 'k8s-authorization.cedarschema'), 'utf8');
const name = fc.constantFrom('a', 'b', 'get', 'name', 'a b', 'x:@./-', '10.0.0.1', 'slot_0', '', 'аb', '\\x61', '// a');
const condition = fc.constantFrom(
  'principal.name == $',
  'principal.name != $',
  'principal in k8s::Group::$',
  'principal in [k8s::Group::$, k8s::Group::$]',
  '(k8s::Group::$ == k8s::Group::$ && resource.name == $)',
  '(k8s::Group::$ == k8s :: Group :: $ && resource.name == $)',
  '[$, $, $].contains(principal.name)',
  'principal[$] == $',
  'principal has $',
  '{$: 1, $: 2}.a == 1',
  'action == k8s::Action::$',
  'ip($).isLoopback()',
  'principal.name like $',
  '// principal.name ==\n$ == $',
);
const template = fc
  .array(condition, { minLength: 1, maxLength: 2 })
  .map((all) => `@id($) forbid (principal, action, resource) when { ${all.join(' && ')} };`);

function findings(text) {
  const answer = withCedar((cedar) => cedar.validate({ schema, policies: { staticPolicies: { 0: text } } }));
  return answer.type === 'failure' || [answer.validationErrors.length > 0, answer.validationWarnings.length > 0];
}

test('a policy parses and validates as its shape does', () => {
  let shaped = 0;
  fc.assert(
    fc.property(template, fc.infiniteStream(name), (form, names) => {
      const text = form.replaceAll('$', () => `"${names.next().value}"`);
      const shape = shapeOf(text);
      if (!shape?.names.length) return;
      shaped++;
      expect(analyse({ text, depth: 0 }, shape)).toEqual(analyse({ text, depth: 0 }));
      expect(findings(shape.text)).toEqual(findings(text));
    }),
    { numRuns: 500 },
  );
  expect(shaped).toBeGreaterThan(100);
});

test('a mistake is found in a policy that looks like a thousand good ones', async () => {
  const policy = (verb, n) =>
    `forbid (principal in k8s::Group::"g${n}", action == k8s::Action::"${verb}", resource);\n`;
  const text = Array.from({ length: 1000 }, (_, n) => policy('list', n)).join('') + policy('lsit', 0);
  await expect(compile(text, { origin: 'f', label: 'f' })).rejects.toThrow(/^f:1001:\d+: unrecognized action/);
});
