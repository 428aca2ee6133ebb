/**
 * Thousands of policies are made from a few templates, and differ only in names. Cedar needs over a millisecond to parse
 * and validate each, so the policies of one shape share that work. Without this, 10,000 of them load eight times slower.
 */

/** A policy with a numbered slot for each name. Equal names share a slot, since validation can depend on equality. */
export interface Shape {
  text: string;
  names: string[];
}

const MAX_CHARACTERS = 16 * 1024;
const SLOT = 'slot_';
const SLOTS = /slot_(\d+)/g;
const COMMENT_OR_STRING = /\/\/[^\r\n]*|"([^"]*)"/g;
/** Cedar warns of other scripts, and these characters need no escape in JSON. */
const PLAIN_NAME = /^[\w:@./ -]+$/;
/** Elsewhere a string may be an action, an attribute, a pattern or the argument of an extension, all of which are checked. */
const BEFORE_NAME = /(?:[\s([,]k8s::(?:Group|User|Node|ServiceAccount)::|\.\w+ ?[!=]= ?|@\w+\()$/;
const CONTEXT_CHARACTERS = 40;

function isName(text: string, start: number, end: number): boolean {
  const before = text.slice(Math.max(0, start - CONTEXT_CHARACTERS), start);
  const isListItem = text[end] === ',' ? /[[,] ?$/.test(before) : text[end] === ']' && /, ?$/.test(before);
  return isListItem || BEFORE_NAME.test(before);
}

/** Undefined for a policy that has to be judged by itself. */
export function shapeOf(policy: string): Shape | undefined {
  if (policy.length > MAX_CHARACTERS || policy.includes('\\') || policy.includes(SLOT)) return undefined;
  const slots = new Map<string, number>();
  const kept: string[] = [];
  const text = policy.replace(COMMENT_OR_STRING, (token, value: string | undefined, start: number) => {
    if (value === undefined) return token;
    if (!PLAIN_NAME.test(value) || !isName(policy, start, start + token.length)) {
      kept.push(value);
      return token;
    }
    if (!slots.has(value)) slots.set(value, slots.size);
    return `"${SLOT}${slots.get(value)}"`;
  });
  return kept.some((value) => slots.has(value)) ? undefined : { text, names: [...slots.keys()] };
}

/** Puts the names back into a text that was made from the shape. */
export function fillShape(template: string, { names }: Shape): string {
  return template.replace(SLOTS, (slot, index: string) => names[Number(index)] ?? slot);
}
