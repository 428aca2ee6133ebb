import { basename } from 'node:path';
import { z } from 'zod';
import { UserError } from '../../support/errors.js';
import { nonEmpty, strictObject } from '../../files/schema.js';
import type { NamedText, ParseJob } from '../../files/parse.js';
import { mayHaveAliases } from '../../files/yaml-document.js';
import { YamlFile } from '../../files/yaml-file.js';

// Each refinement refuses a spelling that RBAC never matches, and that would make a deny silently miss.
const list = (item: z.ZodString): z.ZodArray<z.ZodString> => z.array(item).min(1, 'must list at least one value');
const exact = (advice: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  list(nonEmpty.refine((name) => !name.includes('*'), `"*" is no wildcard here; ${advice}`)).optional();
const word = z
  .string()
  .refine((text) => !/[\s,]/.test(text), 'is read as one value; write each as an item of the list')
  .refine((text) => !/^[^/]*[A-Z]/.test(text), 'never matches with capital letters; write it in lower case')
  .refine(
    (text) => !text.replace(/^\*(\/|$)/, '').includes('*'),
    '"*" works only alone or as in "*/scale"; list each value',
  );
const apiGroup = word.refine(
  (text) => !/^(core|v\d+)$|\//.test(text),
  'is no API group; write "" for the core group, and leave the version out',
);
const url = z.string().regex(/^(\*|\/[^*]*\*?)$/, 'must start with "/", and may have "*" only at the end');

const ruleSchema = strictObject({
  effect: z.enum(['allow', 'deny']),
  users: exact('for everyone who is logged in, write groups: [system:authenticated]'),
  groups: exact('for everyone who is logged in, write system:authenticated'),
  verbs: list(word.min(1)),
  apiGroups: list(apiGroup).optional(),
  resources: list(word.min(1)).optional(),
  nonResourceURLs: list(url).optional(),
  namespaces: list(
    z.string().regex(/^[a-z0-9-]+$/, 'is no namespace name; list each, or leave the key out to mean all'),
  ).optional(),
  resourceNames: exact('leave the key out to mean all'),
  reason: z.string().optional(),
}).superRefine((rule, context) => {
  if (!rule.users && !rule.groups) context.addIssue('names nobody; add users or groups');
  if (!rule.nonResourceURLs) {
    if (!rule.apiGroups || !rule.resources)
      context.addIssue('needs apiGroups ("" is the core group) with resources, or nonResourceURLs');
  } else if (rule.apiGroups ?? rule.resources ?? rule.namespaces ?? rule.resourceNames) {
    context.addIssue('mixes nonResourceURLs with keys for resources; write two rules');
  }
});

const fileSchema = strictObject({ rules: z.array(z.unknown(), 'must be a list; for no rules write "rules: []"') });

export type Rule = z.infer<typeof ruleSchema> & { reason: string };

export function* parseRules({ name, text }: NamedText): Generator<Rule> {
  const yaml = new YamlFile(name, text);
  if (yaml.data === null) throw new UserError(`${name}: is empty; for no rules write "rules: []"`);
  const file = basename(name);
  for (const [rule, line] of yaml.parseEach(ruleSchema, yaml.parse(fileSchema).rules, ['rules'])) {
    yield { ...rule, reason: rule.reason ?? `${rule.effect} rule at ${file}:${line}` };
  }
}

export const rulesJob: ParseJob<NamedText, Rule> = { name: 'rules', mayBeCostly: mayHaveAliases, run: parseRules };
