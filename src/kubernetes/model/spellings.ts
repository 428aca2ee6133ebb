/** How the values in a set are spelt. RBAC never matches another spelling, so a deny with one would miss in silence. */

export interface Spelling {
  pattern: RegExp;
  /** What to say of a value that does not fit the pattern. */
  advice: string;
}

/** Of a verb, an API group or a resource. */
export const WORD: Spelling[] = [
  { pattern: /^[^\s,]*$/, advice: 'is read as one value; write each as an item of the list' },
  { pattern: /^(?![^/]*[A-Z])/, advice: 'never matches with capital letters; write it in lower case' },
  { pattern: /^(\*|(\*\/)?[^*]*)$/, advice: '"*" works only alone or as in "*/scale"; list each value' },
];

export const API_GROUP: Spelling = {
  pattern: /^(?!(core|v\d+)$)[^/]*$/,
  advice: 'is no API group; write "" for the core group, and leave the version out',
};

export const NAMESPACE: Spelling = {
  pattern: /^[a-z0-9-]+$/,
  advice: 'is no namespace name; list each, or leave the key out to mean all',
};

export const NON_RESOURCE_URL: Spelling = {
  pattern: /^(\*|\/[^*]*\*?)$/,
  advice: 'must start with "/", and may have "*" only at the end',
};
