import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import ts from 'typescript';

/** The source file that a relative import names, or undefined for a package. */
function resolveImport(from, specifier) {
  return specifier.startsWith('.') ? resolve(dirname(from), specifier).replace(/\.js$/, '.ts') : undefined;
}

const importsByFile = new Map();

function importsOf(file) {
  if (!importsByFile.has(file)) {
    const found = existsSync(file) ? ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles : [];
    importsByFile.set(
      file,
      found.flatMap(({ fileName }) => resolveImport(file, fileName) ?? []),
    );
  }
  return importsByFile.get(file);
}

/** The files that lead from `from` to `goal`, or undefined if none do. */
export function findPath(from, goal, seen = new Set()) {
  if (from === goal) return [goal];
  if (seen.has(from)) return undefined;
  seen.add(from);
  for (const next of importsOf(from)) {
    const rest = findPath(next, goal, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

/** Calls `check` for each relative import, re-export and dynamic import, with the file that it names. */
function onEachImport(context, check) {
  const visit = (node) => {
    const target = typeof node.source?.value === 'string' && resolveImport(context.filename, node.source.value);
    if (target) check(node, target);
  };
  return {
    ImportDeclaration: visit,
    ImportExpression: visit,
    ExportNamedDeclaration: visit,
    ExportAllDeclaration: visit,
  };
}

/** Unlike the usual rule of this name, it also follows imports of types and dynamic imports. */
const noCycle = {
  create: (context) =>
    onEachImport(context, (node, target) => {
      const path = findPath(target, context.filename)?.map((file) => relative(context.cwd, file));
      if (path) context.report({ node, message: `This import closes a cycle: ${path.join(' -> ')}.` });
    }),
};

/** Its option maps each folder of src/ to those that it may import. "type NAME" allows only types from NAME. */
const direction = {
  meta: { schema: [{ type: 'object' }] },
  create(context) {
    const [directions] = context.options;
    const partsOf = (file) => relative(context.cwd, file).split(sep);
    const folderOf = ([, first, second]) => (`${first}/${second}` in directions ? `${first}/${second}` : first);
    const builtinOf = ([, first, second, file]) => (first === 'plugins' && file ? second : undefined);
    const own = partsOf(context.filename);
    const allowed = directions[folderOf(own)] ?? [];
    return onEachImport(context, (node, target) => {
      const other = partsOf(target);
      if (other[0] !== 'src') return;
      const folder = folderOf(other);
      const isAllowedType = node.importKind === 'type' && allowed.includes(`type ${folder}`);
      if (folder !== folderOf(own) && !allowed.includes(folder) && !isAllowedType) {
        const message = `${folderOf(own)}/ may import only: ${allowed.join(', ')}. See eslint.config.js.`;
        context.report({ node, message });
      }
      if (
        builtinOf(own) &&
        ![undefined, builtinOf(own), 'login-support', 'access-support'].includes(builtinOf(other))
      ) {
        const message =
          'A built-in may not import another. Move what they share to plugins/, or to a -support folder there.';
        context.report({ node, message });
      }
    });
  },
};

export default { rules: { 'no-cycle': noCycle, direction } };
