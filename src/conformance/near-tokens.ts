const MAX_POSITIONS = 48;

/** Differs in its high bits, since base64 ignores the low bits of a last character. */
function otherThan(character: string): string {
  return /[A-P]/.test(character) ? 'w' : 'A';
}

function swapCase(text: string): string {
  return text.replace(/[a-z]/gi, (letter) => (letter < 'a' ? letter.toLowerCase() : letter.toUpperCase()));
}

function forgeriesOf(token: string): [string, string][] {
  const [header, claims, signature] = token.split('.');
  if (!header?.startsWith('ey') || signature === undefined) return [];
  return [
    ['with no signature', `${header}.${claims}.`],
    ['with alg "none"', `${Buffer.from('{"alg":"none"}').toString('base64url')}.${claims}.`],
  ];
}

/** Tokens that are nearly `token`, each after the words for how it differs. */
export function nearTokens(token: string): [change: string, token: string][] {
  const bare = token.replace(/=+$/, '');
  const count = Math.min(bare.length, MAX_POSITIONS);
  const positions = Array.from({ length: count }, (_, step) =>
    Math.round((step * (bare.length - 1)) / Math.max(count - 1, 1)),
  );
  return [
    ...forgeriesOf(token),
    ['with text after it', `${bare}xxxx`],
    ['with text before it', `xxxx${token}`],
    ['without its last character', bare.slice(0, -1)],
    ['without its second half', token.slice(0, token.length / 2)],
    ['in lower case', token.toLowerCase()],
    [
      'with the case of its second half swapped',
      token.slice(0, token.length / 2) + swapCase(token.slice(token.length / 2)),
    ],
    ...positions.map((at): [string, string] => [
      `with character ${at + 1} changed`,
      token.slice(0, at) + otherThan(token.charAt(at)) + token.slice(at + 1),
    ]),
  ];
}
