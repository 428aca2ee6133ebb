import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { compileProgram, createEnvironment, parseSource, toCelValue } from '../../cel/compile.js';
import { messageOf, UserError } from '../../support/errors.js';
import { accessSpecToJson } from './review-json.js';

/** The apiserver's matchConditions, evaluated as it would. */
export interface MatchConditions {
  file: string;
  /** The strings that the conditions mention. */
  literals: string[];
  /** Whether the apiserver keeps this request from the bridge, `--narrow` aside. */
  exempts(request: AuthorizeRequest): boolean;
  /** Why a condition could not be compiled, or evaluated so far. While it has entries, a false from `exempts` proves nothing. */
  unjudged: ReadonlySet<string>;
}

/** `file` is what messages call the conditions' source. */
export function compileConditions(file: string, expressions: readonly string[]): MatchConditions {
  const environment = createEnvironment().registerVariable('request', 'map<string, dyn>');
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
