/** Reading authorization-config.yaml, the apiserver's side of the authorization webhook. */
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import type { AuthorizationEntry } from '../config/schema.js';
import { readText } from '../files/read.js';
import { YamlFile } from '../files/yaml-file.js';
import { type Exemptions, matchConditions, readExemptions } from '../kubernetes/model/exemptions.js';
import { readNarrowCondition } from '../kubernetes/model/narrow-condition.js';
import { findNarrowedOut } from '../kubernetes/model/narrowing.js';
import type { RequestSet } from '../kubernetes/model/request-set.js';
import { UserError } from '../support/errors.js';

export const APISERVER_FILE = 'authorization-config.yaml';

const webhookSchema = z.looseObject({
  failurePolicy: z.string(),
  authorizedTTL: z.string().optional(),
  connectionInfo: z.looseObject({ kubeConfigFile: z.string().optional() }).optional(),
  matchConditions: z.array(z.object({ expression: z.string() })).nullish(),
});
const authorizerType = z.enum(
  ['Node', 'RBAC', 'Webhook', 'ABAC', 'AlwaysAllow', 'AlwaysDeny'],
  'the apiserver would not start; write Node, RBAC, Webhook, ABAC, AlwaysAllow or AlwaysDeny, in that letter case',
);
const fileSchema = z.object({
  apiVersion: z.string().default(''),
  authorizers: z.array(
    z.looseObject({ name: z.string(), type: authorizerType.optional(), webhook: webhookSchema.optional() }),
  ),
});

export type Authorizers = z.output<typeof fileSchema>['authorizers'];

export interface ApiserverFile {
  file: string;
  apiVersion: string;
  authorizers: Authorizers;
  /** The bridge's authorizer. */
  webhook: z.output<typeof webhookSchema>;
  /** Every condition but that of `--narrow`. */
  exemptions: string[];
  exempt: Exemptions;
  /** The conditions that `init` did not write. */
  handWritten: string[];
  /** With `--narrow`, all that reaches the bridge. */
  narrowedTo: RequestSet[] | undefined;
}

/** Where `init` writes it, beside the configuration. */
export function apiserverFileBeside(configFile: string): string {
  return join(dirname(configFile), APISERVER_FILE);
}

export async function readApiserverFile(file: string): Promise<ApiserverFile> {
  const { apiVersion, authorizers } = new YamlFile(file, await readText(file)).parse(fileSchema);
  const webhooks = authorizers.filter(({ webhook }) => webhook);
  const { webhook } =
    (webhooks.length === 1 ? webhooks[0] : webhooks.find(({ name }) => name === 'kube-auth-bridge')) ?? {};
  if (!webhook)
    throw new UserError(`${file}: cannot tell which authorizer is the bridge; name that Webhook "kube-auth-bridge"`);

  const expressions = webhook.matchConditions?.map(({ expression }) => expression) ?? [];
  const narrowing = expressions.find((expression) => readNarrowCondition(expression));
  const exemptions = expressions.filter((expression) => expression !== narrowing);
  const { exempt, others: handWritten } = readExemptions(exemptions);
  const narrowedTo = narrowing === undefined ? undefined : readNarrowCondition(narrowing);
  return { file, apiVersion, authorizers, webhook, exemptions, exempt, handWritten, narrowedTo };
}

/** Undefined if there is no such file. */
export async function readOptionalApiserverFile(file: string): Promise<ApiserverFile | undefined> {
  return existsSync(file) ? readApiserverFile(file) : undefined;
}

/** Whether the apiserver sends the bridge every request that its entries are there to judge. */
export function judgeConditions(
  { file, narrowedTo, handWritten }: ApiserverFile,
  entries: readonly AuthorizationEntry[] = [],
): { problems: string[]; warnings: string[] } {
  const warnings = handWritten.map(
    (expression) =>
      `${file}: init did not write the matchCondition ${JSON.stringify(expression.slice(0, 200))}; no deny binds what it keeps away`,
  );
  const narrowed = narrowedTo ? findNarrowedOut(file, narrowedTo, entries) : { problems: [], warnings: [] };
  return { problems: narrowed.problems, warnings: entries.length > 0 ? [...narrowed.warnings, ...warnings] : [] };
}

/** With no file, they are taken to be those that `init` writes. */
export function exemptionsIn(file: ApiserverFile | undefined): readonly string[] {
  return file?.exemptions ?? matchConditions({ namespaces: [], users: [] });
}
