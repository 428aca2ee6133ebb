import type { Config } from '../../config/load.js';
import { watchFiles, type WatchOwner } from '../../files/watch.js';
import {
  apiserverFileBeside,
  judgeConditions,
  readOptionalApiserverFile,
  type ApiserverFile,
} from '../../setup/apiserver-file.js';
import { messageOf } from '../../support/errors.js';
import type { Notice } from '../../support/status-board.js';

/** Reports when the apiserver's file, beside the configuration, keeps away requests that the chain is there to judge. */
export class ConditionsWatch {
  private file: ApiserverFile | undefined;
  private entries: Config['authorization'];

  private readonly notice: Notice;

  constructor(private readonly owner: WatchOwner) {
    this.notice = owner.board.createNotice('matchConditions');
  }

  /** The file is the apiserver's, so one that cannot be read never stops the bridge. */
  start(configFile: string): Promise<void> {
    const path = apiserverFileBeside(configFile);
    return watchFiles(this.owner, {
      kind: 'apiserver-file',
      paths: [path],
      read: (warn) =>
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
    for (const problem of problems)
      this.owner.board.log.error({ problem }, 'the apiserver keeps requests from the chain');
    this.notice.setWarnings(warnings);
    this.notice.setProblem(problems.join('; ') || undefined);
  }
}
