/**
 * Routes try one stand-in for all the accounts, or namespaces, that nothing names. Where a policy compares two attributes,
 * some of those may be equal to the other attribute though the stand-in is not. This says when that can be.
 */
import { isDnsSubdomain } from '../../../kubernetes/model/selectors.js';
import type { Compared, IsOpen } from './cedar-conditions.js';
import { ANY_NODE_NAME } from './names.js';
import type { Space } from './request-classes.js';
import { joinNamed, signatureOf } from './values.js';

/** `namespaces` are those that routes try under their own names. */
export function createIsOpen({ linked, standIns }: Space, namespaces: ReadonlySet<string>): IsOpen {
  const { values, patterns } = joinNamed([...linked.values()]);
  const inPolicies = new Set(values);
  const standsFor = ({ text, names }: Compared, other: string): boolean => {
    if (names === 'something else' || !(standIns.has(text) || text === ANY_NODE_NAME)) return false;
    if (names === 'a namespace' && (namespaces.has(text) || namespaces.has(other) || !isDnsSubdomain(other)))
      return false;
    return !inPolicies.has(other) && signatureOf(patterns, text) === signatureOf(patterns, other);
  };
  return (one, other) => standsFor(one, other.text) || standsFor(other, one.text);
}
