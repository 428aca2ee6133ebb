import { expect, test } from 'vitest';
import { fromYaml, toYaml } from '../../src/setup/kubeconfig.js';

test.each([0x7f, 0x85, 0x9f, 0x2028, 0x2029, 0xfeff, 0xfffe, 0xffff])(
  'the character %i, which Kubernetes would not read back, is escaped',
  (code) => {
    const character = String.fromCharCode(code);
    const value = { [`key${character}`]: [`a${character}  b`, `two\nlines${character}`] };
    expect(toYaml(value)).not.toContain(character);
    expect(fromYaml('file', toYaml(value))).toEqual([value]);
  },
);
