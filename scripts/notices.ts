/** The licences and the bill of materials of the bundled libraries, which a scanner cannot find in the bundle itself. */
import { readdir, readFile } from 'node:fs/promises';
import * as z from 'zod';
import type { Files } from '../src/setup/write-files.js';
import { packageFile, packageVersion } from '../src/support/package-files.js';

const PACKAGE_FOLDER = /^(?:\/?node_modules\/(?:@[^/]+\/)?[^/]+)+/;
const LEGAL_FILE = /^(licen[cs]e|copying|notice)/i;

const manifestSchema = z.object({ name: z.string(), version: z.string(), license: z.string() });

type Library = z.output<typeof manifestSchema> & { purl: string; texts: string[] };

function purlOf(name: string, version: string): string {
  return `pkg:npm/${name.replace('@', '%40')}@${version}`;
}

async function readLibrary(folder: string): Promise<Library> {
  const read = (name: string): Promise<string> => readFile(packageFile(folder, name), 'utf8');
  const manifest = manifestSchema.parse(JSON.parse(await read('package.json')));
  const legal = (await readdir(packageFile(folder))).filter((name) => LEGAL_FILE.test(name)).sort();
  return { ...manifest, purl: purlOf(manifest.name, manifest.version), texts: await Promise.all(legal.map(read)) };
}

function noticeOf({ name, version, license, texts }: Library): string {
  const rule = '='.repeat(80);
  const body =
    texts.length > 0 ? texts : ['The package has no copy of its licence. The text is at https://spdx.org/licenses/.'];
  return [rule, `${name} ${version} (${license})`, rule, ...body, ''].join('\n');
}

function billOf(libraries: readonly Library[]): object {
  const [name, version] = ['kube-auth-bridge', packageVersion()];
  const purl = purlOf(name, version);
  return {
    bomFormat: 'CycloneDX',
    specVersion: '1.5',
    version: 1,
    metadata: { component: { type: 'application', 'bom-ref': purl, name, version, purl } },
    components: libraries.map(({ name, version, license, purl }) => ({
      type: 'library',
      'bom-ref': purl,
      name,
      version,
      purl,
      licenses: [{ expression: license }],
    })),
    dependencies: [{ ref: purl, dependsOn: libraries.map((library) => library.purl) }],
  };
}

/** `inputs` are the paths of all files that went into the bundle. */
export async function describeLibraries(inputs: readonly string[]): Promise<Files> {
  const folders = new Set(inputs.flatMap((path) => PACKAGE_FOLDER.exec(path) ?? []));
  const found = await Promise.all([...folders].sort().map(readLibrary));
  // npm may install one version in several places.
  const libraries = [...new Map(found.map((library) => [library.purl, library])).values()];
  return {
    'THIRD-PARTY-LICENSES.txt': libraries.map(noticeOf).join('\n'),
    'sbom.cdx.json': `${JSON.stringify(billOf(libraries), null, 2)}\n`,
  };
}
