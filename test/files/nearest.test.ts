import { expect, test } from 'vitest';
import { strictObject } from '../../src/files/schema.js';
import { z } from 'zod';

const schema = strictObject({ tls: z.any().optional(), clientCA: z.any().optional(), endpoint: z.any().optional() });

test.each([
  ['tsl', 'the nearest known key is "tls"'],
  ['CLIENT_CA', 'the nearest known key is "clientCA"'],
  ['endpoints', 'the nearest known key is "endpoint"'],
  ['url', 'the known keys are tls, clientCA, endpoint'],
  ['retries', 'the known keys are tls, clientCA, endpoint'],
])('the unknown key %s', (key, hint) => {
  expect(schema.safeParse({ [key]: 1 }).error.issues[0].message).toBe(`unknown key "${key}"; ${hint}`);
});
