/** Undefined for text that is not JSON. The parser's own message is dropped, since it quotes the text. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The most keys that any one object of this JSON has. Counting them is many times quicker than parsing them. */
export function countKeysOfWidest(json: string): number {
  const outer: number[] = [];
  let keys = 0;
  let most = 0;
  let isInString = false;
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') isInString = !isInString;
    else if (isInString) at += character === '\\' ? 1 : 0;
    else if (character === ':') most = Math.max(most, ++keys);
    else if (character === '}') keys = outer.pop() ?? 0;
    else if (character === '{') {
      outer.push(keys);
      keys = 0;
    }
  }
  return most;
}
