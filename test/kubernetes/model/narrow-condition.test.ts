import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readNarrowCondition, renderNarrowCondition } from '../../../src/kubernetes/model/narrow-condition.js';

const names = fc.array(fc.string({ unit: fc.constantFrom(...'a*/"\\\n\r é𝒳') }), { minLength: 1, maxLength: 3 });
const set = fc.record({ users: names, groups: names, resources: names, verbs: names }, { requiredKeys: [] });

test('a condition is read back as the sets that it was written from', () => {
  fc.assert(
    fc.property(fc.array(set, { minLength: 1, maxLength: 4 }), (sets) => {
      const condition = renderNarrowCondition(sets);
      expect(condition.split('\n')).toHaveLength(2);
      expect(readNarrowCondition(condition)).toEqual(sets);
    }),
  );
});

test('a condition whose comment or comparisons were edited is not believed', () => {
  const [comment, comparisons] = renderNarrowCondition([{ resources: ['secrets'] }]).split('\n');
  expect(readNarrowCondition(`${comment.replace('secrets', 'pods')}\n${comparisons}`)).toBeUndefined();
  expect(readNarrowCondition(`${comment}\n${comparisons.replace('secrets', 'pods')}`)).toBeUndefined();
  expect(readNarrowCondition(`${comment}\n${comparisons} && false`)).toBeUndefined();
});

test('sets that are too long for comparisons get the shorter form, which is read back too', () => {
  const sets = [{ groups: Array.from({ length: 5000 }, (_, index) => `group-${index}`) }];
  const condition = renderNarrowCondition(sets);
  expect(condition.length).toBeLessThan(100_000);
  expect(readNarrowCondition(condition)).toEqual(sets);
});

test('the fast form stays as control planes have it in their files', () => {
  const sets = [
    { groups: ['dev'], verbs: ['get'], apiGroups: [''], resources: ['pods/exec'], namespaces: ['prod'] },
    { users: ['ann'], resources: ['secrets'], subresourcesOf: ['secrets'] },
    { resources: ['*/scale'] },
    { nonResourceURLs: ['/debug/*', '/metrics'] },
  ];
  expect(renderNarrowCondition(sets)).toMatchInlineSnapshot(`
    "// [{"groups":["dev"],"verbs":["get"],"apiGroups":[""],"resources":["pods/exec"],"namespaces":["prod"]},{"users":["ann"],"resources":["secrets"],"subresourcesOf":["secrets"]},{"resources":["*/scale"]},{"nonResourceURLs":["/debug/*","/metrics"]}]
    has(request.resourceAttributes) ? ((request.resourceAttributes.resource in ["pods","pods/exec","secrets","*"] && ((request.resourceAttributes.resource in ["pods","pods/exec","*"] && (request.resourceAttributes.subresource == "" ? request.resourceAttributes.resource in ["pods/exec","*"] : (request.resourceAttributes.resource + "/" + request.resourceAttributes.subresource in ["pods/exec"] || request.resourceAttributes.resource in ["*"])) && (request.resourceAttributes.namespace in ["prod","*"] || request.resourceAttributes.namespace == "" && request.resourceAttributes.verb in ["list","watch","deletecollection","*"]) && request.resourceAttributes.verb in ["get","*"] && request.resourceAttributes.group in ["","*"] && "dev" in request.groups) || (request.resourceAttributes.resource in ["secrets","*"] && (request.resourceAttributes.subresource == "" ? request.resourceAttributes.resource in ["secrets","*"] : request.resourceAttributes.resource in ["secrets","*"]) && request.user in ["ann"]))) || (request.resourceAttributes.subresource == "" ? request.resourceAttributes.resource in ["*/scale","*"] : (request.resourceAttributes.resource + "/" + request.resourceAttributes.subresource in ["*/scale"] || request.resourceAttributes.subresource in ["scale"] || request.resourceAttributes.resource in ["*"] || request.resourceAttributes.resource == "userextras" && request.resourceAttributes.subresource == "*"))) : (request.nonResourceAttributes.path.startsWith("/debug/") || request.nonResourceAttributes.path == "/metrics" || request.nonResourceAttributes.path.endsWith("*"))"
  `);
});
