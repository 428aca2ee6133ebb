import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Environment } from '@marcbachmann/cel-js';
import { z } from 'zod';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { messageOf, UserError } from '../support/errors.js';
import { readText } from '../files/read.js';
import { accessSpecToJson } from '../wire/review-json.js';
import { YamlFile } from '../files/yaml-file.js';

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

  const environment = new Environment({ enableOptionalTypes: true }).registerVariable('request', 'map');
  const expressions = webhook.matchConditions.map(({ expression }) => expression);
  const conditions = expressions.map((expression) => {
    try {
      return environment.parse(expression);
    } catch (error) {
      throw new UserError(`${file}: a matchCondition is not valid CEL: ${messageOf(error)}`);
    }
  });
  return {
    file,
    failurePolicy: webhook.failurePolicy,
    literals: expressions.flatMap((expression) =>
      [...expression.matchAll(/"([^"\\]*)"|'([^'\\]*)'/g)].map(([, double, single]) => double ?? single ?? ''),
    ),
    exempts(request) {
      const spec: unknown = JSON.parse(JSON.stringify(accessSpecToJson(request, 'groups')));
      return conditions.some((condition) => {
        try {
          return condition({ request: spec }) === false;
        } catch {
          // In the apiserver too, a condition that errs exempts nobody.
          return false;
        }
      });
    },
  };
}
