export const DEFAULT_REASON_BYTES = 1024;

const CONTROL_CHARACTERS = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

export function redact(text: string, token: string | undefined): string {
  return token ? text.replaceAll(token, '[token]') : text;
}

/** Makes another program's words fit for a log line or a reply: no token, no control characters, bounded. */
export function cleanText(text: string, maxBytes: number = DEFAULT_REASON_BYTES, token?: string): string {
  if (text === '') return text;
  let clean = redact(text, token);
  if (clean.search(CONTROL_CHARACTERS) >= 0) {
    // Removing a character can join two halves of the token.
    clean = redact(clean.replace(/[\t\r\n]+/g, ' ').replace(CONTROL_CHARACTERS, ''), token);
  }
  if (clean.length * 3 <= maxBytes) return clean;
  const bytes = Buffer.allocUnsafe(maxBytes);
  return bytes.toString('utf8', 0, bytes.write(clean));
}

/** Whether `name` is `pattern`, or starts with it where the pattern ends in `*`. */
export function matchesPattern(pattern: string, name: string): boolean {
  return pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern;
}

/** As in "1 line" and "2,048 lines". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}
