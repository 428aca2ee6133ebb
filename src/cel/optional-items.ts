/** The library cannot parse `[?item]` or `{?key: value}`, so each such `?` is first turned into a form that it can. */
import type { ASTNode } from '@marcbachmann/cel-js';
import { OWN } from './functions.js';

const MARK = `${OWN}optional`;
const RAW_STRING = String.raw`[bB]?[rR](?:"""[^]*?"""|'''[^]*?'''|"[^"]*"|'[^']*')`;
const STRING = String.raw`"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`;
const TOKEN = new RegExp(String.raw`//[^\n]*|${RAW_STRING}|${STRING}|\d*\.\d\w*|\w+|\S`, 'gs');

/** A conditional has the lowest precedence, so its last branch takes in the whole item. */
export function markOptionalItems(source: string): string {
  let beforeLast = '';
  let last = '';
  return source.replace(TOKEN, (token) => {
    if (token.startsWith('//')) return token;
    const isIndex = beforeLast !== 'in' && /[\w)\]}"']$/.test(beforeLast);
    const startsItem = last === ',' || last === '{' || (last === '[' && !isIndex);
    beforeLast = last;
    last = token;
    // Nor can the library parse a number such as .5.
    if (/^\.\d/.test(token)) return `0${token}`;
    return token === '?' && startsItem ? `${MARK} ? 0 : ` : token;
  });
}

/** The item, if the node is a marked one. */
export function optionalItem(node: ASTNode): ASTNode | undefined {
  return node.op === '?:' && node.args[0].op === 'id' && node.args[0].args === MARK ? node.args[2] : undefined;
}
