/** Kubernetes' `format` library, which checks names. */
import { Optional } from '@marcbachmann/cel-js';
import { Url } from './url.js';
import { Opaque, succeeds, type Library } from './values.js';

type Check = (text: string) => boolean;

const fits =
  (maxLength: number, pattern: RegExp): Check =>
  (text) =>
    text.length <= maxLength && pattern.test(text);

/** More will be added to a prefix, so it may end in a dash. */
const asPrefix =
  (check: Check): Check =>
  (text) =>
    check(text.length > 1 && text.endsWith('-') ? `${text.slice(0, -2)}a` : text);

const dns1123Label = fits(63, /^[a-z\d]([a-z\d-]*[a-z\d])?$/);
const dns1035Label = fits(63, /^[a-z]([a-z\d-]*[a-z\d])?$/);
const dns1123Subdomain = fits(253, /^[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/);
const name = fits(63, /^[a-z\d]([\w.-]*[a-z\d])?$/i);
const date: Check = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && Boolean(new Date(text).toJSON()?.startsWith(text));

const CHECKS: Record<string, Check> = {
  dns1123Label,
  dns1035Label,
  dns1123Subdomain,
  dns1123LabelPrefix: asPrefix(dns1123Label),
  dns1035LabelPrefix: asPrefix(dns1035Label),
  dns1123SubdomainPrefix: asPrefix(dns1123Subdomain),
  qualifiedName(text) {
    const slash = text.indexOf('/');
    return name(text.slice(slash + 1)) && (slash < 0 || dns1123Subdomain(text.slice(0, slash)));
  },
  labelValue: (text) => text === '' || name(text),
  uri: (text) => succeeds(() => new Url(text)),
  uuid: fits(36, /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i),
  byte: (text) => text.length % 4 === 0 && /^[a-z\d+/]+={0,2}$/i.test(text),
  date,
  datetime: (text) =>
    date(text.slice(0, 10)) && /^t([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(z|[+-]\d\d:\d\d)$/i.test(text.slice(10)),
};

export class NamedFormat extends Opaque {
  constructor(
    readonly key: string,
    readonly check: Check,
  ) {
    super();
  }
}

const FORMATS = new Map(Object.entries(CHECKS).map(([key, check]) => [key, new NamedFormat(key, check)]));

export const NAMED_FORMATS: Library = {
  ...Object.fromEntries([...FORMATS].map(([key, format]) => [`format_${key}(): Format`, () => format])),
  'format_named(string): optional<Format>': (key: string) => Optional.of(FORMATS.get(key)),
  'Format.validate(string): optional<list<string>>': ({ key, check }: NamedFormat, text: string) =>
    check(text) ? Optional.none() : Optional.of([`is not a valid ${key}`]),
};
