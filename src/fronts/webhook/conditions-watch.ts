import type { Config } from '../../config/load.js';
import type { Reloader } from '../../files/reloader.js';
import {
  apiserverFileBeside,
  judgeConditions,
  readOptionalApiserverFile,
  type ApiserverFile,
} from '../../setup/apiserver-file.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';

const SOURCE = 'matchConditions';

/** Reports when the apiserver's file, beside the configuration, keeps away requests that the chain is there to judge. */
export class ConditionsWatch {
  private file: ApiserverFile | undefined;
  private entries: Config['authorization'];

  constructor(
    private readonly reloader: Reloader,
    private readonly log: Log,
  ) {}

  /** The file is the apiserver's, so one that cannot be read never stops the bridge. */
  start(configFile: string): Promise<void> {
    const path = apiserverFileBeside(configFile);
    return this.reloader.watch({
      kind: 'apiserver-file',
      paths: [path],
      load: (warn) =>
        readOptionalApiserverFile(path).catch(
          (error: unknown) => void warn(`matchConditions were not checked: ${messageOf(error)}`),
        ),
      apply: (file) => {
        this.file = file;
        this.follow(this.entries);
      },
    });
  }

  follow(entries: Config['authorization']): void {
    this.entries = entries;
    const { problems, warnings } = this.file ? judgeConditions(this.file, entries) : { problems: [], warnings: [] };
    for (const problem of problems) this.log.error({ problem }, 'the apiserver keeps requests from the chain');
    this.reloader.setWarnings(SOURCE, warnings);
    this.reloader.setProblem(SOURCE, problems.join('; ') || undefined);
  }
}
