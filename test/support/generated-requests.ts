/** Requests to an apiserver, from the ordinary to the strange. */
import fc from 'fast-check';

const mostly = (usual, odd) => fc.oneof({ weight: 12, arbitrary: usual }, { weight: 1, arbitrary: odd });
const oneOf = (text) => fc.constantFrom(...text.split(' '));
const joined = (item, separator, maxLength) => fc.array(item, { maxLength }).map((items) => items.join(separator));

const segment = mostly(
  oneOf(
    'namespaces namespaces namespaces pods pods secrets default web status finalize exec log proxy watch a+b a;b %70ods %C5%A1 * a:b a%20b a\\b',
  ),
  fc.constantFrom('', '.', '..', '%2e%2e', 'a%2Fb', '%', '%zz', '%ff', 'a#b', '%00', '%252F'),
);
const prefix = mostly(
  oneOf('/api/v1 /api/v1 /api/v1/namespaces/default /apis/apps/v1 /apis/x.io/v9/namespaces/n /api/v1/watch'),
  oneOf('/api /apis /apis/apps /API/v1 /%61pi/v1 /logs / //api/v1'),
);

const key = mostly(oneOf('app a x.io/tier in notin b_c'), oneOf('-a a/b/c /a X.io/a é'));
const value = mostly(fc.constantFrom('web', 'b', '', 'in', '7', 'A.b'), oneOf('a: * ) é -'));
const gap = fc.constantFrom('', '', ' ', '\t');
const labelTerm = mostly(
  fc
    .oneof(
      fc.tuple(oneOf('! '), gap, key),
      fc.tuple(key, gap, oneOf('= == != = == != > <'), gap, value),
      fc.tuple(
        key,
        fc.constantFrom(' in ', ' notin', '  in\n'),
        fc.constant('('),
        joined(
          fc.tuple(gap, value).map((parts) => parts.join('')),
          ',',
          4,
        ),
        fc.constant(')'),
      ),
    )
    .map((parts) => parts.join('')),
  joined(fc.constantFrom('a', '=', '!', '(', ')', ',', ' ', 'in', '>', '1', '\0', '\u00a0'), '', 6),
);
export const labelSelector = joined(labelTerm, ',', 3);

const fieldValue = mostly(
  fc.constantFrom('web', 'b', '', ' a', 'a\\,b', 'a\\=b', 'a\\\\', '.', '..', 'a/b', '5%', '\uff41', '🔑'),
  oneOf('a=b a\\ \\x'),
);
const fieldTerm = mostly(
  fc
    .tuple(
      fc.constantFrom('metadata.name', 'metadata.name', 'metadata.namespace', ' metadata.name', 'a\\,b', ''),
      oneOf('= == !='),
      fieldValue,
    )
    .map((parts) => parts.join('')),
  joined(oneOf('a = ! , \\ metadata.name'), '', 5),
);
export const fieldSelector = joined(fieldTerm, ',', 3);

const escape = (text) => encodeURIComponent(text).replaceAll('%20', '+');
const pair = mostly(
  fc.oneof(
    labelSelector.map((text) => `labelSelector=${escape(text)}`),
    fieldSelector.map((text) => `fieldSelector=${escape(text)}`),
    fieldSelector.map((text) => `%66ieldSelector=${encodeURIComponent(text).replaceAll('%3D', '=')}`),
    oneOf(
      'watch watch= watch=1 watch=0 watch=FALSE watch=fal%C5%BFe watch=no Watch=1 limit=5 limit=-1 limit=%2B1 timeoutSeconds=1 resourceVersion=x sendInitialEvents=x continue=%3B',
    ),
  ),
  oneOf('limit=x limit= limit=1_0 limit=99999999999999999999 timeoutSeconds=1.5 watch=1;a=b watch=%zz a=%ff = #'),
);

export const generatedRequest = fc.record({
  method: mostly(oneOf('GET GET GET GET GET DELETE DELETE POST PUT PATCH HEAD'), oneOf('OPTIONS PROPFIND get delete')),
  target: fc
    .tuple(prefix, fc.oneof(segment, joined(segment, '/', 5)), fc.constantFrom('', '', '', '/'), joined(pair, '&', 3))
    .map(([start, rest, end, query]) => `${start}${rest && '/'}${rest}${end}${query && '?'}${query}`),
});
