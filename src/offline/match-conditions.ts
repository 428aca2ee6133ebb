import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { messageOf, UserError } from '../support/errors.js';
import { readText } from '../files/read.js';
import { accessSpecToJson } from '../wire/review-json.js';
import { YamlFile } from '../files/yaml-file.js';
import { compileProgram, createEnvironment, parseSource, toCelValue } from '../cel/compile.js';

const fileSchema = z.object({
  authorizers: z.array(
    z.object({
      name: z.string(),
      webhook: z
        .object({
          failurePolicy: z.string(),
          matchConditions: z.array(z.object({ expression: z.string() })).default([]),
        })
        .optional(),
    }),
  ),
});

/** The apiserver's side of the authorization webhook. */
export interface MatchConditions {
  file: string;
  failurePolicy: string;
  /** The strings that the conditions mention. */
  literals: string[];
  /** Whether the apiserver keeps this request from the bridge. */
  exempts(request: AuthorizeRequest): boolean;
  /** Why a condition could not be compiled, or evaluated so far. While it has entries, a false from `exempts` proves nothing. */
  unjudged: ReadonlySet<string>;
}

/** The file that `init` writes beside the configuration, if it is there. */
export function defaultAuthorizationConfig(configFile: string): string | undefined {
  const file = join(dirname(configFile), 'authorization-config.yaml');
  return existsSync(file) ? file : undefined;
}

export async function loadMatchConditions(file: string): Promise<MatchConditions> {
  const yaml = new YamlFile(file, await readText(file));
  const webhooks = yaml.parse(fileSchema).authorizers.filter(({ webhook }) => webhook);
  const { webhook } =
    (webhooks.length === 1 ? webhooks[0] : webhooks.find(({ name }) => name === 'kube-auth-bridge')) ?? {};
  if (!webhook)
    throw new UserError(`${file}: cannot tell which authorizer is the bridge; name that Webhook "kube-auth-bridge"`);

  const environment = createEnvironment().registerVariable('request', 'map<string, dyn>');
  const expressions = webhook.matchConditions.map(({ expression }) => expression);
  const unjudged = new Set<string>();
  const attempt = <T>(index: number, action: () => T): T | undefined => {
    try {
      return action();
    } catch (error) {
      unjudged.add(`${file}: matchCondition ${index + 1} could not be judged: ${messageOf(error)}`);
      return undefined;
    }
  };
  const conditions = expressions.map((expression, index) => {
    try {
      parseSource(environment, expression);
    } catch (error) {
      throw new UserError(`${file}: a matchCondition is not valid CEL: ${messageOf(error)}`);
    }
    return attempt(index, () => compileProgram(environment, expression, 'request'));
  });
  return {
    file,
    failurePolicy: webhook.failurePolicy,
    literals: expressions.flatMap((expression) =>
      [...expression.matchAll(/"([^"\\]*)"|'([^'\\]*)'/g)].map(([, double, single]) => double ?? single ?? ''),
    ),
    unjudged,
    exempts(request) {
      const input = { request: toCelValue(accessSpecToJson(request, 'groups')) };
      return conditions.some((condition, index) => attempt(index, () => condition?.evaluate(input)) === false);
    },
  };
}
