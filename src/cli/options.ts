import { isIP } from 'node:net';
import { InvalidArgumentError, Option } from 'commander';
import { parseDurationMs } from '../support/duration.js';

export function configOption(description: string = 'the configuration file'): Option {
  return new Option('-c, --config <file>', description).makeOptionMandatory();
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'the form of the report').choices(['text', 'json']).default('text');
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
