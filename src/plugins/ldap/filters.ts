/** Filters are built as objects and sent in BER, so a value is never parsed and needs no escaping. */
import { AndFilter, EqualityFilter, ExtensibleFilter, OrFilter, type Filter } from 'ldapts';
import type { AttributeValue } from './entry.js';

/** `attribute` may end in a matching rule, as in `member:1.2.840.113556.1.4.1941:`. */
export function equals(attribute: string, value: AttributeValue): Filter {
  const [matchType, rule] = attribute.split(':');
  return rule
    ? new ExtensibleFilter({ matchType, rule, value: value.toString() })
    : new EqualityFilter({ attribute, value });
}

/** Entries that fit the operator's filter and at least one of the alternatives. */
export function anyOf(required: Filter | undefined, alternatives: Filter[]): Filter {
  const [only, ...others] = alternatives;
  const any = only && others.length === 0 ? only : new OrFilter({ filters: alternatives });
  return required ? new AndFilter({ filters: [required, any] }) : any;
}
