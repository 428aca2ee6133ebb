/** The shape of an AuthenticationConfiguration. As in Go, null and absence both read as the empty value. */
import * as z from 'zod';
import { strictObject } from '../../files/schema.js';

export const MAX_ISSUERS = 64;
const VERSIONS = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `apiserver.config.k8s.io/${version}`);

const string = z.string('must be text; put it in quotes');
const text = string.nullish().transform((value) => value ?? '');
const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
const object = <Shape extends z.core.$ZodLooseShape>(
  shape: Shape,
): z.ZodType<z.output<ReturnType<typeof strictObject<Shape>>>> =>
  z.preprocess((value) => value ?? {}, strictObject(shape));

const prefixed = object({ claim: text, prefix: string.nullish(), expression: text });

const authenticator = object({
  issuer: object({
    url: text,
    discoveryURL: string.nullish(),
    certificateAuthority: text,
    audiences: list(text),
    audienceMatchPolicy: text,
    egressSelectorType: text,
  }),
  claimValidationRules: list(object({ claim: text, requiredValue: text, expression: text, message: text })),
  claimMappings: object({
    username: prefixed,
    groups: prefixed,
    uid: object({ claim: text, expression: text }),
    extra: list(object({ key: text, valueExpression: text })),
  }),
  userValidationRules: list(object({ expression: text, message: text })),
});

export const fileSchema = strictObject({
  apiVersion: z.enum(VERSIONS),
  kind: z.literal('AuthenticationConfiguration'),
  jwt: list(authenticator).refine(({ length }) => length <= MAX_ISSUERS, `must have at most ${MAX_ISSUERS} entries`),
  anonymous: strictObject({ enabled: z.boolean().nullish(), conditions: list(object({ path: text })) }).nullish(),
});

export type AuthenticatorEntry = z.output<typeof authenticator>;
