/** A container's files in a scratch folder, where the bridge's own loaders can read them. */
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { parseDocument, visit } from 'yaml';
import { type Config, listFiles, loadConfig } from '../../config/load.js';
import { readOptionalText } from '../../files/read.js';
import { isWithin } from '../../setup/needed-files.js';
import { codeOf, messageOf, UserError } from '../../support/errors.js';
import { findMount, type Mount } from './pod-mounts.js';
import type { BridgePod } from './pod-objects.js';

interface WrittenPath {
  path: string;
  start: number;
  end: number;
}

/** The values of a YAML file that are absolute paths, in their order. The loader reports a file that is not valid. */
export function findAbsolutePaths(text: string): WrittenPath[] {
  const found: WrittenPath[] = [];
  const document = parseDocument(text, { logLevel: 'silent', uniqueKeys: false });
  if (document.errors.length > 0) return found;
  visit(document, {
    Scalar(_, { value, range }) {
      if (typeof value === 'string' && value.startsWith('/') && range)
        found.push({ path: value, start: range[0], end: range[1] });
    },
  });
  return found;
}

/** `root` stands for the container's "/". Whoever made it removes it. */
export class PodLayout {
  constructor(
    private readonly root: string,
    readonly pod: BridgePod,
    readonly mounts: readonly Mount[],
  ) {}

  get configFile(): string {
    return join(this.root, this.pod.configPath);
  }

  /** The files that the container sees, by their paths there. */
  get files(): Map<string, Buffer> {
    const { mounts } = this;
    return new Map(mounts.flatMap((mount) => [...mount.files].filter(([path]) => findMount(mounts, path) === mount)));
  }

  /** The container's name for a path in the loaded configuration. */
  readonly toPodPath = (path: string): string => (this.holds(path) ? join('/', relative(this.root, path)) : path);

  /** False for a path that would be read from this machine, and not from the container. */
  holds(path: string): boolean {
    return isWithin(this.root, path);
  }

  readonly isOpaque = (path: string): boolean => findMount(this.mounts, this.toPodPath(path))?.isOpaque ?? false;

  /** Writes the files, and loads bridge.yaml from among them. */
  async load(): Promise<Config> {
    const { title, configPath } = this.pod;
    const { files } = this;
    if (!files.has(configPath)) {
      throw new UserError(
        `${title} reads ${configPath}, which no ConfigMap or Secret in the manifests holds; give all that you apply, or for a static pod run check --config on its node`,
      );
    }
    for (const mount of this.mounts) {
      if (!mount.isOpaque && !mount.isFrozen) await this.write(mount.path);
    }
    for (const [path, content] of files) await this.write(path, content);
    await this.moveAbsolutePaths(this.configFile);
    const config = await loadConfig(this.configFile).catch((error: unknown) => {
      if (!messageOf(error).includes(`the socket path ${this.root}`)) throw error;
      throw new UserError(
        `${messageOf(error)}, or set TMPDIR to a shorter path, since this check lays the pod out there`,
      );
    });
    for (const file of listFiles(config)) {
      if (file.findNamed && file.kind !== 'folder' && this.holds(file.path)) await this.moveAbsolutePaths(file.path);
    }
    return config;
  }

  /** With no content it makes a folder. */
  private async write(path: string, content?: Buffer): Promise<void> {
    const target = join(this.root, path);
    try {
      await mkdir(content ? dirname(target) : target, { recursive: true });
      if (content) await writeFile(target, content);
    } catch (error) {
      const isClash = ['EEXIST', 'EISDIR', 'ENOTDIR'].includes(String(codeOf(error)));
      const problem = isClash ? 'one name is both a file and a folder' : messageOf(error);
      throw new UserError(`${this.pod.title}: cannot lay out ${JSON.stringify(path)}: ${problem}; rename it`);
    }
  }

  /** Points the file's paths into the mounts at the scratch folder. Each line keeps its number, for errors. */
  private async moveAbsolutePaths(file: string): Promise<void> {
    let text = await readOptionalText(file);
    if (text === undefined) return;
    for (const { path, start, end } of findAbsolutePaths(text).reverse()) {
      if (this.holds(path) || !findMount(this.mounts, path)) continue;
      const lineBreaks: string = text.slice(start, end).replace(/[^\n]/g, '');
      text = text.slice(0, start) + JSON.stringify(this.root + path) + lineBreaks + text.slice(end);
    }
    await writeFile(file, text);
  }
}
