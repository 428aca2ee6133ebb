import type { Command } from 'commander';
import type { ListedRequest } from '../access/requests.js';
import type { Session, Target } from '../access/session.js';
import { describeDuration } from '../support/duration.js';
import { UserError } from '../support/errors.js';
import { formatTable } from '../support/table.js';
import { cleanText } from '../support/text.js';
import { outputOption, parseTtl, printReport, withoutType } from './options.js';

const MAX_SHOWN_BYTES = 4096;

interface Flags extends Target {
  output: string;
}

type Requests = typeof import('../access/requests.js');

async function run(flags: Flags, work: (requests: Requests, session: Session) => Promise<void>): Promise<void> {
  const [requests, { withSession }] = await Promise.all([
    import('../access/requests.js'),
    import('../access/session.js'),
  ]);
  await withSession(flags, (session) => work(requests, session));
}

function formatRequest({ name, user, role, duration, reason, state, message, group, ends }: ListedRequest): string {
  const next = {
    Pending: `A colleague can run "kubectl access approve ${name}" until ${ends}.`,
    Active: `${user} is in the group ${group} until ${ends}.`,
  };
  return [
    `${name}: ${user} asked for ${role} for ${duration}, with the reason ${JSON.stringify(reason)}.`,
    `${state}: ${message}.`,
    ...(state === 'Pending' || state === 'Active' ? [next[state]] : []),
  ]
    .map((line) => cleanText(line, MAX_SHOWN_BYTES))
    .join('\n');
}

function formatRequests(requests: ListedRequest[]): string {
  const rows = requests.map(({ name, user, role, duration, state = '', ends = '', approvers = [], reason }) => [
    name,
    user,
    role,
    duration,
    state,
    ends,
    approvers.join(),
    reason,
  ]);
  const head = ['NAME', 'USER', 'ROLE', 'FOR', 'STATE', 'ENDS', 'APPROVERS', 'REASON'];
  return rows.length > 0 ? formatTable([head, ...rows]) : 'No requests.';
}

/** They go under `kube-auth-bridge access`, and under `kubectl access`. */
export function addAccessCommands(access: Command): void {
  access.description('ask for a role for a while, and decide on what colleagues ask for');
  const subcommand = (name: string, description: string): Command =>
    access
      .command(name)
      .description(description)
      .option('--kubeconfig <file>', "the cluster's (default: as kubectl finds it)")
      .option('--context <name>', 'in place of the current one')
      .addOption(outputOption());

  subcommand('request', 'ask for a role')
    .argument('<role>', 'as the plugin grants names it')
    .requiredOption('--for <duration>', 'how long, such as 30m or 2h', parseTtl)
    .requiredOption('--reason <text>', 'for the approvers, and for the record')
    .option('--wait', 'return only when the grant works, or exit 1 if it never will')
    .action((role: string, flags: Flags & { for: number; reason: string; wait?: true }) =>
      run(flags, async ({ findLoginObstacle, makeRequest, waitForAnswer, waitForGrant, isLive }, session) => {
        const login = await session.whoAmI();
        const obstacle = findLoginObstacle(login);
        if (obstacle && flags.wait) throw new UserError(obstacle);
        if (obstacle) console.error(`warning: ${obstacle}`);
        const duration = describeDuration(Math.ceil(flags.for / 1000) * 1000);
        const made = await makeRequest(session, { user: login.username, role, duration, reason: flags.reason });
        let request = await waitForAnswer(session, made);
        if (flags.wait && isLive(request)) {
          if (request.state === 'Pending') console.error(`${formatRequest(request)}\nWaiting...`);
          request = await waitForGrant(session, request);
        }
        printReport(flags.output, request, formatRequest);
        if (!isLive(request)) process.exitCode = 1;
      }),
    );

  subcommand('list', 'show the requests, the newest last').action((flags: Flags) =>
    run(flags, async ({ listRequests }, session) =>
      printReport(flags.output, await listRequests(session), formatRequests),
    ),
  );

  for (const [decision, description] of [
    ['approve', "approve a colleague's request"],
    ['deny', 'refuse a request, or end its grant'],
    ['withdraw', 'take back your own request, or end its grant'],
  ] as const) {
    subcommand(decision, description)
      .argument('<name>', 'the request, as "list" shows it')
      .action((name: string, flags: Flags) =>
        run(flags, async ({ decide, isLive }, session) => {
          const request = await decide(session, withoutType(name), decision);
          printReport(flags.output, request, formatRequest);
          if (decision === 'approve' && !isLive(request)) process.exitCode = 1;
        }),
      );
  }
}

export function addAccess(program: Command): void {
  addAccessCommands(program.command('access'));
}
