/** The macros that the library lacks, written with those that it has. Every argument is already rewritten. */
import { OWN } from './functions.js';

type Expansion = (receiver: string, args: string[]) => string;

const RANGE = `${OWN}range`;

const loop = (name: string): Expansion => {
  return (receiver, args) => `${OWN}visit(${receiver}).${name}(${args.join(', ')})`;
};

/** A loop over the indexes of a list or the keys of a map, with the second variable bound in each part of the body. */
const pairLoop = (name: string): Expansion => {
  return (receiver, [key = '', value, ...body]) => {
    if (key === value) throw new Error("a loop's two variables need different names");
    const parts = body.map((part) => `cel.bind(${value}, ${RANGE}[${key}], ${part})`);
    return `cel.bind(${RANGE}, ${receiver}, ${loop(name)(`${OWN}keys(${RANGE})`, [key, ...parts])})`;
  };
};

const transformMapEntry: Expansion = (receiver, args) => `${OWN}merge(${pairLoop('map')(receiver, args)})`;

const transformMap: Expansion = (receiver, args) =>
  transformMapEntry(receiver, args.with(-1, `${OWN}entry(${args[0]}, ${args.at(-1)})`));

const optMap: Expansion = (receiver, args) => `${OWN}present(${receiver}).map(${args.join(', ')}).${OWN}first()`;

/** By name and number of arguments. */
export const MACROS: ReadonlyMap<string, Expansion> = new Map<string, Expansion>([
  ['all/2', loop('all')],
  ['exists/2', loop('exists')],
  ['exists_one/2', loop('exists_one')],
  ['filter/2', loop('filter')],
  ['map/2', loop('map')],
  ['map/3', loop('map')],
  ['all/3', pairLoop('all')],
  ['exists/3', pairLoop('exists')],
  ['exists_one/3', pairLoop('exists_one')],
  ['existsOne/3', pairLoop('exists_one')],
  ['transformList/3', pairLoop('map')],
  ['transformList/4', pairLoop('map')],
  ['transformMap/3', transformMap],
  ['transformMap/4', transformMap],
  ['transformMapEntry/3', transformMapEntry],
  ['transformMapEntry/4', transformMapEntry],
  ['optMap/2', optMap],
  ['optFlatMap/2', (receiver, args) => `${optMap(receiver, args)}.orValue(optional.none())`],
  [
    'sortBy/2',
    (receiver, args) => `cel.bind(${RANGE}, ${receiver}, ${OWN}sortBy(${RANGE}, ${loop('map')(RANGE, args)}))`,
  ],
]);
