/** The kinds of file that several built-ins read, each with the way to parse it alone. */
import { type DeclaredFile, declareFiles, readText } from '../files/read.js';
import { parseCertificates, parsePrivateKey } from '../net/tls-files.js';

type Paths = readonly (string | undefined)[];

/** Declares those of the paths that are set. `parse` throws a UserError for a file that the bridge could not use. */
export function declareParsed(
  paths: Paths,
  parse: (path: string, maxFileBytes: number) => Promise<unknown>,
  kind?: DeclaredFile['kind'],
): DeclaredFile[] {
  return declareFiles(paths, kind).map((file) => ({
    ...file,
    parse: (maxFileBytes) => parse(file.path, maxFileBytes),
  }));
}

export function declareCertificates(...paths: Paths): DeclaredFile[] {
  return declareParsed(paths, async (path) => parseCertificates(await readText(path), path));
}

export function declareKey(path: string | undefined): DeclaredFile[] {
  return declareParsed([path], async (file) => parsePrivateKey(await readText(file), file));
}
