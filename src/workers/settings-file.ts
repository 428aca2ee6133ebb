/** YAML whose schema builds functions, and so has to be checked on the bridge's own thread. */
import { countValues, mayHaveAliases, parseYaml, type YamlDocument } from '../files/yaml-document.js';
import { YamlFile } from '../files/yaml-file.js';
import { UserError } from '../support/errors.js';
import { parseOne, type NamedText, type ParseJob } from './parse.js';

/** Checking them against a schema cannot be paused. */
const MAX_VALUES = 50_000;

export const settingsJob: ParseJob<NamedText, YamlDocument> = {
  name: 'settings',
  mayBeCostly: mayHaveAliases,
  *run({ name, text }) {
    const document = parseYaml(name, text);
    if (countValues(document.data, Infinity) > MAX_VALUES)
      throw new UserError(`${name}: has over ${MAX_VALUES} values; make it smaller`);
    yield document;
  },
};

/** Parses a file of settings without holding up reviews. */
export async function loadSettings(file: NamedText, signal?: AbortSignal): Promise<YamlFile> {
  return new YamlFile(file.name, await parseOne(settingsJob, file, signal));
}
