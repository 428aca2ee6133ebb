/** Reads from a Cedar policy which values and patterns it compares each attribute with. */
import type { PolicyJson, TypeAndId } from '@cedar-policy/cedar-wasm/nodejs';
import { AUTHENTICATED, UNAUTHENTICATED } from '../../../kubernetes/model/impersonation.js';
import { asUid, type Constraints, dig } from '../../../plugins/cedar/constraints.js';
import { ACTION, GROUP, RESOURCE, SERVICE_ACCOUNT } from '../../../plugins/cedar/entities.js';
import { accountNamespacesOf, type Concern, exactly, type Variable } from './concerns.js';
import { joinNamed, type Named, namedByPrefixes, type Pattern } from './values.js';

const VARIABLES_BY_ACCESS = new Map<string, Variable>([
  ['principal.name', 'principal.name'],
  ['principal.namespace', 'principal.namespace'],
  ['resource.apiGroup', 'apiGroup'],
  ['resource.resource', 'resource'],
  ['resource.subresource', 'subresource'],
  ['resource.namespace', 'namespace'],
  ['resource.name', 'name'],
  ['resource.path', 'path'],
  ['resource.key', 'subresource'],
  ['resource.value', 'name'],
]);
/** The groups that come with a name, so that a caller is in them though nothing names them. */
const EVIDENT_GROUPS = namedByPrefixes([
  AUTHENTICATED,
  UNAUTHENTICATED,
  'system:serviceaccounts',
  'system:serviceaccounts:*',
]);
const RESOURCE_ID =
  /^\/(?:api|apis\/([^/]+))\/[^/]*(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?(?:\/(.+))?$/;

/** The attributes of a request whose resource has this ID. */
function partsOfId({ type, id }: TypeAndId): [Variable, string][] {
  if (type === 'k8s::NonResourceURL') return [['path', id]];
  if (type === 'k8s::Extra') return [['subresource', id]];
  const [, , namespaceOfAccount = '', account = ''] = id.split(':');
  if (type === SERVICE_ACCOUNT)
    return [
      ['namespace', namespaceOfAccount],
      ['name', account],
    ];
  if (type !== RESOURCE) return [['name', id]];
  const [, apiGroup = '', namespace = '', resource = '', name = '', subresource = ''] = RESOURCE_ID.exec(id) ?? [];
  return [
    ['apiGroup', apiGroup],
    ['namespace', namespace],
    ['resource', resource],
    ['name', name],
    ['subresource', subresource],
  ];
}

export function patternOf(elements: unknown): Pattern {
  const pieces = [''];
  for (const element of Array.isArray(elements) ? elements : []) {
    if (element === 'Wildcard') pieces.push('');
    else pieces.push(`${pieces.pop()}${String(dig(element, 'Literal'))}`);
  }
  return pieces;
}

/** An attribute of anything but a plain variable, such as of an `if`, could be either's. */
function variablesOf(expression: unknown): Variable[] {
  const attribute = dig(expression, '.', 'attr');
  const owner = dig(expression, '.', 'left', 'Var');
  if (typeof attribute !== 'string') return [];
  const owners = typeof owner === 'string' ? [owner] : ['principal', 'resource'];
  return owners.flatMap((name) => VARIABLES_BY_ACCESS.get(`${name}.${attribute}`) ?? []);
}

function literalsOf(expression: unknown): string[] | undefined {
  const items = dig(expression, 'Set');
  const values = (Array.isArray(items) ? items : [expression]).map((item) => dig(item, 'Value'));
  return values.every((value) => typeof value === 'string') ? values : undefined;
}

/** For a comparison of one attribute with literals. */
function readComparison(expression: unknown): { variables: Variable[]; named: Named } | undefined {
  const [operator = ''] = Object.keys(expression ?? {});
  const sides = [dig(expression, operator, 'left'), dig(expression, operator, 'right')];
  const at = sides.findIndex((side) => dig(side, '.', 'left', 'Var') !== undefined && variablesOf(side).length > 0);
  if (at < 0) return undefined;
  const variables = variablesOf(sides[at]);
  if (operator === 'like') {
    const pattern = patternOf(dig(expression, 'like', 'pattern'));
    return {
      variables,
      named: pattern.length > 1 ? { values: [], patterns: [pattern] } : { values: pattern, patterns: [] },
    };
  }
  const values = ['==', '!=', 'contains'].includes(operator) ? literalsOf(sides[1 - at]) : undefined;
  return values && { variables, named: { values: values.filter(Boolean), patterns: [] } };
}

export interface CedarMentions {
  concern: Concern;
  /** The variables that it compares with something other than literals, such as with each other. */
  linked: Variable[];
}

/** Only these constraints mean the same for every spelling of a request. */
function boundsOf(constraints: Constraints): Pick<Concern, 'set' | 'accountNamespaces'> {
  const types = constraints.get('principal is');
  const verbs = constraints.get('action');
  return {
    set: {
      ...(verbs && { verbs }),
      apiGroups: constraints.get('resource.apiGroup'),
      resources: constraints.get('resource.resource'),
      namespaces: constraints.get('resource.namespace'),
    },
    accountNamespaces: types?.includes(SERVICE_ACCOUNT) === false ? [] : constraints.get('principal.namespace'),
  };
}

/** Whether it compares the resource as an entity, and not only by its type and attributes. */
export function readsResourceId({ resource, conditions }: PolicyJson): boolean {
  const visit = (expression: unknown): boolean => {
    if (!(expression instanceof Object)) return false;
    const body = dig(expression, '.') ?? dig(expression, 'has') ?? dig(expression, 'is');
    if (dig(body, 'left', 'Var') !== undefined && dig(body, 'in') === undefined) return false;
    return dig(expression, 'Var') === 'resource' || Object.values(expression).some(visit);
  };
  return (resource.op === 'is' ? resource.in !== undefined : resource.op !== 'All') || visit(conditions);
}

export function readMentions(policy: PolicyJson, constraints: Constraints): CedarMentions {
  const named: Concern['named'] = {};
  const groups: string[] = [];
  const linked = new Set<Variable>();
  const loose: Named[] = [];
  const readsId = readsResourceId(policy);
  const add = (variables: readonly Variable[], more: Named): void => {
    for (const variable of variables) named[variable] = joinNamed([named[variable], more]);
  };
  const visit = (expression: unknown): void => {
    if (!(expression instanceof Object)) return;
    const uid = asUid(expression);
    if (uid?.type === ACTION) return add(['verb'], exactly([uid.id]));
    if (uid?.type === GROUP) groups.push(uid.id);
    if (uid) {
      for (const [variable, value] of readsId ? partsOfId(uid) : []) add([variable], exactly([value]));
      return;
    }
    const comparison = readComparison(expression);
    if (comparison) return add(comparison.variables, comparison.named);
    for (const variable of variablesOf(expression)) linked.add(variable);
    // Comparing the two entities compares the name to impersonate with the caller's own groups.
    const container = dig(expression, 'in', 'right') ?? dig(expression, 'is', 'in');
    if (JSON.stringify(container ?? '').includes('"Var":"resource"')) {
      linked.add('name');
      add(['name'], EVIDENT_GROUPS);
    }
    const literal = dig(expression, 'Value');
    if (typeof literal === 'string') loose.push(exactly([literal]));
    if ('like' in expression) loose.push({ values: [], patterns: [patternOf(dig(expression, 'like', 'pattern'))] });
    Object.values(expression).forEach(visit);
  };
  visit([policy.principal, policy.action, policy.resource, policy.conditions]);
  add([...linked], joinNamed(loose));
  add(['principal.namespace'], exactly(accountNamespacesOf(groups)));
  return { concern: { ...boundsOf(constraints), named, groups, isLinking: linked.size > 0 }, linked: [...linked] };
}
