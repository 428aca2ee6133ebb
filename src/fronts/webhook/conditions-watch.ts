import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { Config } from '../../config/load.js';
import { watchFiles, type WatchOwner } from '../../files/watch.js';
import { resourceAttributes } from '../../kubernetes/model/target.js';
import {
  apiserverFileBeside,
  exemptionsIn,
  judgeConditions,
  readOptionalApiserverFile,
  type ApiserverFile,
} from '../../setup/apiserver-file.js';
import { messageOf } from '../../support/errors.js';
import type { Notice } from '../../support/status-board.js';
import type { Reach } from '../front.js';

/** Reports when the apiserver's file, beside the configuration, keeps away requests that the chain is there to judge. */
export class ConditionsWatch {
  private file: ApiserverFile | undefined;
  private entries: Config['authorization'];
  private reach: Promise<Reach> | undefined;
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
        this.reach = undefined;
        this.follow(this.entries);
      },
    });
  }

  /** With no file, the exemptions are taken to be those that `init` writes. */
  async findBypassOf(user: UserInfo): Promise<string | undefined> {
    const { file } = this;
    // Only a bridge with locks needs CEL.
    this.reach ??= import('./reach.js').then(({ readReach }) => readReach(exemptionsIn(file), file));
    const { exempts, exemptGroups, narrowedTo, passesOver, unread } = await this.reach;
    const question = { requestId: '', user, resource: resourceAttributes({ verb: 'list', resource: 'secrets' }) };
    const isExempt = exempts(question) || user.groups.some((group) => exemptGroups.includes(group));
    if (isExempt) return 'that identity is exempt, so the apiserver never asks about it';
    if (narrowedTo) return 'the apiserver asks about only some requests; run "init --update --no-narrow"';
    return passesOver ?? unread?.cause;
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
