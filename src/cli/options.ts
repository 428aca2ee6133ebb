import { isIP } from 'node:net';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { OLDEST_MINOR } from '../kubernetes/model/versions.js';
import { DAY_MS, parseDurationMs } from '../support/duration.js';

const MAX_TTL_MS = 3650 * DAY_MS;

export function configOption(description: string = 'the configuration file'): Option {
  return new Option('-c, --config <file>', description).makeOptionMandatory();
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'the form of the report').choices(['text', 'json']).default('text');
}

/** For the reports on policy, which people paste into pull requests. */
export function reportOption(): Option {
  return outputOption().choices(['text', 'json', 'markdown']);
}

export function socketOption(): Option {
  return new Option('--socket <path>', "the running bridge's admin socket (default: as the configuration says)");
}

/** For an option that may be given several times. */
export function repeatable(parse: (text: string) => string = String): (text: string, earlier?: string[]) => string[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}

export function parsePort(text: string): number {
  if (!/^[1-9]\d{0,4}$/.test(text) || Number(text) > 65535)
    throw new InvalidArgumentError('Give a port from 1 to 65535.');
  return Number(text);
}

export function parseDuration(text: string): number {
  const ms = parseDurationMs(text);
  if (ms === undefined) throw new InvalidArgumentError('Give a duration such as 0, 500ms, 5s or 2m.');
  return Math.ceil(ms);
}

export function parseHost(text: string): string {
  if (isIP(text) || /^[a-z0-9][a-z0-9.-]{0,252}$/i.test(text)) return text.toLowerCase();
  throw new InvalidArgumentError('Give a host name or an IP address, with no port.');
}

export function parseNamespace(text: string): string {
  if (!/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text))
    throw new InvalidArgumentError('Give the name of one namespace.');
  return text;
}

export function parseMinor(text: string): number {
  const minor = Number(/^v?1\.(\d{1,3})([.+-].*)?$/.exec(text)?.[1]);
  if (minor >= OLDEST_MINOR) return minor;
  throw new InvalidArgumentError(`Give a version such as 1.34; the bridge needs 1.${OLDEST_MINOR} or later.`);
}

export function versionOption(): Option {
  const description = "the cluster's version (default: the one that init was given)";
  return new Option('--kubernetes-version <version>', description).argParser(parseMinor);
}

export function logOption(kinds: string): Option {
  const description = `${kinds}, as the apiserver or a cloud writes them: files, folders, or "-" for standard input`;
  return new Option('--log <paths...>', description).makeOptionMandatory();
}

/** A second reader would find it empty, and the report would lack that input. */
function refuseSharedInput(command: Command): void {
  const readers = Object.values(command.opts<Record<string, unknown>>()).flat();
  if (readers.filter((value) => value === '-').length > 1) command.error('error: only one input can be "-"');
}

/** For the commands that read a cluster's objects from files. */
export function addClusterOptions(command: Command, { isRequired = false } = {}): Command {
  const rbac = new Option(
    '--rbac <path>',
    'roles, bindings and CRDs as kubectl prints or applies them: a file, a folder, or "-"; repeatable',
  );
  return command
    .addOption(rbac.argParser(repeatable()).makeOptionMandatory(isRequired))
    .option('--default-namespace <name>', 'for objects that name none, as with kubectl apply -n', parseNamespace)
    .hook('preAction', refuseSharedInput);
}

/** For the commands that judge by RBAC alone unless they are given a configuration. */
export function addPolicyOptions(command: Command): Command {
  const config = configOption('the configuration file; without it, RBAC alone decides').makeOptionMandatory(false);
  return addFrontOptions(command.addOption(config).addOption(atOption()));
}

export function addUserOptions(command: Command): Command {
  return command
    .option('--as <user>', 'the user')
    .option('--as-group <group>', 'a group of the user; repeatable', repeatable())
    .option('--as-uid <uid>', "the user's uid")
    .option('--as-extra <key=value>', 'an extra attribute of the user; repeatable', repeatable());
}

export function atOption(): Option {
  return new Option('--at <time>', 'judge time limits as at this moment, in RFC 3339').argParser((text) => {
    const ms = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/i.test(text) ? Date.parse(text.toUpperCase()) : NaN;
    if (Number.isNaN(ms)) throw new InvalidArgumentError('Give a time with its zone, such as 2027-01-31T17:00:00Z.');
    return ms;
  });
}

/** For the commands that model the configured front. */
export function addFrontOptions(command: Command): Command {
  return command
    .option(
      '--authorization-config <file>',
      "the apiserver's file, with its exemptions (default: the one beside the configuration)",
    )
    .addOption(
      new Option('--front <name>', 'which to model, if the configuration has both (default: webhook)').choices([
        'webhook',
        'proxy',
      ]),
    );
}

/** For the commands that take a question as `kubectl auth can-i` does. */
export function addTargetOptions(command: Command): Command {
  return command
    .option('-n, --namespace <name>', 'the namespace (default: "default")')
    .option('-A, --all-namespaces', 'ask about all namespaces')
    .option('--subresource <name>', 'a subresource, such as exec or log')
    .option('-l, --selector <selector>', 'a label selector')
    .option('--field-selector <selector>', 'a field selector');
}

export function printReport<Report>(output: string, report: Report, format: (report: Report) => string): void {
  console.log(output === 'json' ? JSON.stringify(report, null, 2) : format(report));
}

export function parseTtl(text: string): number {
  const ms = /^\d{1,5}d$/.test(text) ? parseInt(text) * DAY_MS : (parseDurationMs(text) ?? 0);
  if (ms < 1000 || ms > MAX_TTL_MS) throw new InvalidArgumentError('Give a time from 1s to 3650d, such as 8h or 30d.');
  return ms;
}

export function parseName(text: string): string {
  if (/^\P{Cc}{1,1024}$/u.test(text) && text === text.trim()) return text;
  throw new InvalidArgumentError('Give 1 to 1,024 characters, with no control character and no space at either end.');
}

/** `kubectl get -o name` puts an object's type before its name. */
export function withoutType(name: string): string {
  return name.slice(name.lastIndexOf('/') + 1);
}
