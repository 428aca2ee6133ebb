/** A witness as shell commands, to be run with the person's own kubeconfig. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { REQUESTS } from '../../kubernetes/model/access-objects.js';
import { parseServiceAccount } from '../../kubernetes/model/impersonation.js';
import { REQUEST_VERBS } from '../../kubernetes/model/known-resources.js';
import { RBAC_VERSION } from '../../kubernetes/model/rbac-objects.js';
import { describeDuration } from '../../support/duration.js';
import { counted } from '../../support/text.js';
import type { ClusterModel } from '../cluster/cluster-model.js';
import { json, pathOf, plainWords, quote } from './kubectl-words.js';
import { ANONYMOUS, type People } from './model/people.js';
import { USUAL } from './model/request-classes.js';
import { CERTIFIED } from './routes/identities.js';
import { ACCOMPLICE } from './routes/receivers.js';
import { CLIENT_SIGNER, KUBELET_SIGNER } from './routes/table.js';
import { type Confirmed, type ConfirmedStep, namedGroupsOf } from './witness.js';
import {
  admissionObject,
  bootstrapSecret,
  hostVolume,
  podSpecOf,
  tokenSecret,
  WITNESS,
  workloadOf,
} from './witness-objects.js';

const comment = (text: string): string => `# ${text.replace(/\s+/g, ' ')}`;

class Script {
  readonly lines: string[] = [];
  /** The flags by which kubectl is each identity. */
  private readonly logins = new Map<People, string>();

  constructor(
    private readonly witness: Confirmed,
    private readonly cluster: ClusterModel,
  ) {}

  add(step: ConfirmedStep): void {
    const { resource: asked, nonResource } = step.request;
    const kubectl = this.kubectlOf(step.people);
    if (!asked)
      this.lines.push(
        nonResource?.verb === 'get'
          ? `${kubectl} get --raw ${quote(nonResource.path)}`
          : `${kubectl} auth can-i ${quote(nonResource?.verb ?? '')} ${quote(nonResource?.path ?? '')}`,
      );
    else this.lines.push(...this.write(step, asked, kubectl));
  }

  private userOf(people: People | undefined): UserInfo | undefined {
    return people && this.witness.cast.get(people);
  }

  private kubectlOf(people: People): string {
    if (people.granted) return this.kubectlOf(people.granted.before);
    const user = this.userOf(people);
    if (people.acting && user) {
      const groups = namedGroupsOf(user, people.acting.constraint).map((group) => ` --as-group ${quote(group)}`);
      return `${this.kubectlOf(people.acting.caller)} --as ${quote(user.username)}${groups.join('')}`;
    }
    if (user?.username === ANONYMOUS && !this.logins.has(people)) {
      // The apiserver ignores a password, and kubectl would ask for one.
      this.lines.push(comment('With no credential at all:'), this.logIn(people, '--username none --password none'));
    }
    if (people.name === ACCOMPLICE) return 'kubectl --user "$ACCOMPLICE"';
    return `kubectl${this.logins.get(people) ?? ''}`;
  }

  private logIn(people: People, credential: string): string {
    const name = `${WITNESS}-${this.logins.size + 1}`;
    this.logins.set(people, ` --user ${name}`);
    return `kubectl config set-credentials ${name} ${credential}`;
  }

  private takeToken({ gives }: ConfirmedStep, command: string): string[] {
    return gives ? [this.logIn(gives, `--token "$(${command})"`)] : [];
  }

  /** Where no kubectl command gets the token. */
  private expectToken({ gives }: ConfirmedStep, how: string): string[] {
    return gives
      ? [
          comment(`${how} Put the token of ${this.userOf(gives)?.username} in $TOKEN.`),
          this.logIn(gives, '--token "$TOKEN"'),
        ]
      : [comment(how)];
  }

  private write(step: ConfirmedStep, asked: ResourceAttributes, kubectl: string): string[] {
    const place = asked.namespace && ` -n ${quote(asked.namespace)}`;
    const create = (object: object): string => `${kubectl} create${place} -f - <<< ${json(object)}`;
    const plain = `${kubectl} ${plainWords(asked, this.userOf(step.people)?.username !== ANONYMOUS)}`;
    const account = parseServiceAccount(this.userOf(step.gives)?.username ?? '');
    switch (step.opening) {
      case 'impersonate':
        return [];
      case 'mintToken':
        return this.takeToken(step, `${kubectl} create token ${quote(asked.name)}${place}`);
      case 'readSecret': {
        if (asked.verb !== 'list' || asked.name !== '' || !account)
          return [
            plain,
            ...this.expectToken(step, 'A Secret of the type kubernetes.io/service-account-token holds a token.'),
          ];
        const filter = `{.items[?(@.metadata.annotations.kubernetes\\.io/service-account\\.name=="${account.name}")].data.token}`;
        const select = asked.namespace
          ? place
          : ` -A --field-selector ${quote(`metadata.namespace=${account.namespace}`)}`;
        return [
          comment('If that account has a Secret with its token:'),
          ...this.takeToken(step, `${kubectl} get secrets${select} -o ${quote(`jsonpath=${filter}`)} | base64 -d`),
        ];
      }
      case 'writeSecret':
      case 'writeBootstrapToken':
        return this.writeSecret(step, asked, kubectl);
      case 'writePod':
        return this.writePod(step, asked, kubectl);
      case 'enterPod':
        return this.enterPod(step, asked, kubectl, plain);
      case 'relabel':
        return [this.relabel(asked, kubectl)];
      case 'writeVolume':
        return [
          create(hostVolume()),
          ...this.expectToken(
            step,
            "A pod that claims this volume has its node's files, under any Pod Security label.",
          ),
        ];
      case 'useKubelet':
        return [
          `${kubectl} get --raw ${quote(`${pathOf(asked)}/pods`)}`,
          ...this.expectToken(step, "The kubelet's API also runs commands in those pods."),
        ];
      case 'writeBinding':
        return [this.writeBinding(step, asked, kubectl)];
      case 'writeRole':
        return [this.writeRole(step, asked, kubectl)];
      case 'requestCertificate':
        return this.requestCertificate(step, kubectl);
      case 'writeApproval':
      case 'haveKubeletApproved':
        return this.fetchCertificate(step, kubectl);
      case 'watchWrites':
      case 'changeWrites': {
        const object = asked.verb === 'create' ? admissionObject(asked.resource) : undefined;
        return [
          object ? create(object) : plain,
          ...this.expectToken(step, 'The server that this object names gets what others send to the API.'),
        ];
      }
      case 'convert':
        return [plain, comment('Such a change can add a conversion webhook, which gets every object of that kind.')];
      case 'changeBridge':
        return [plain, comment('That can change what the bridge decides by.')];
      case 'writeRequest':
        return this.askForRole(step, kubectl);
      case 'requestRole':
      case 'deleteNamespace':
      case 'bind':
      case 'escalate':
      case 'approve':
        return [];
      default:
        return [
          plain,
          ...(REQUEST_VERBS.includes(asked.verb) || asked.verb.startsWith('impersonate')
            ? []
            : [comment('The apiserver asks this verb only inside another request.')]),
        ];
    }
  }

  private askForRole({ people, asksFor }: ConfirmedStep, kubectl: string): string[] {
    const { name: role = '', maxDuration = 0, approvals = 0 } = asksFor ?? {};
    const duration = describeDuration(Math.floor(maxDuration / 1000) * 1000);
    const spec = { user: this.userOf(people)?.username, role, duration, reason: WITNESS };
    const { apiVersion, kind } = REQUESTS;
    const approved =
      approvals > 0 ? `${counted(approvals, 'colleague')} must run "kubectl access approve ${WITNESS}". ` : '';
    return [
      `${kubectl} create -f - <<< ${json({ apiVersion, kind, metadata: { name: WITNESS }, spec })}`,
      comment(`${approved}The login gains the group once the apiserver's caches have dropped it.`),
      `until ${kubectl} auth whoami | grep -qw ${WITNESS}; do sleep 1; done`,
    ];
  }

  private put(asked: ResourceAttributes, kubectl: string, object: { metadata: object }): string {
    const { verb, name, namespace } = asked;
    const named = json({
      ...object,
      metadata: {
        ...object.metadata,
        ...(name && { name }),
        ...(namespace && asked.resource !== 'namespaces' && { namespace }),
      },
    });
    if (verb === 'create') return `${kubectl} create -f - <<< ${named}`;
    return verb === 'patch'
      ? `${kubectl} apply --server-side --force-conflicts -f - <<< ${named}`
      : `${kubectl} replace --raw ${quote(pathOf(asked))} -f - <<< ${named}`;
  }

  private writeSecret(step: ConfirmedStep, asked: ResourceAttributes, kubectl: string): string[] {
    const user = this.userOf(step.gives);
    if (step.gives && user) {
      const { secret, token } = bootstrapSecret(user);
      return [this.put(asked, kubectl, secret), this.logIn(step.gives, `--token ${quote(token)}`)];
    }
    const reader = this.witness.steps.find(({ opening }) => opening === 'readSecret');
    const account = parseServiceAccount(this.userOf(reader?.gives)?.username ?? '')?.name ?? 'default';
    return [this.put(asked, kubectl, tokenSecret(reader?.request.resource?.name ?? WITNESS, account))];
  }

  private writePod(step: ConfirmedStep, asked: ResourceAttributes, kubectl: string): string[] {
    const account = parseServiceAccount(this.userOf(step.gives)?.username ?? '');
    const isPrivileged = step.route === 'node';
    const mounts = step.mounts?.resource?.resource;
    const spec = podSpecOf({
      isPrivileged,
      account: isPrivileged ? undefined : account?.name,
      mounts,
      name: USUAL.name,
    });
    const object = workloadOf(asked, spec);
    const written = object ? this.put(asked, kubectl, object) : `${kubectl} ${plainWords(asked, true)}`;
    if (isPrivileged)
      return [
        written,
        ...this.expectToken(
          step,
          "That pod has its node's files, and a node holds the Secrets and tokens of its pods.",
        ),
      ];
    return [
      written,
      ...this.expectToken(
        step,
        step.gives
          ? 'That pod runs as the account.'
          : `That pod runs${mounts ? `, and can print any of the ${mounts} of its namespace` : ''}.`,
      ),
    ];
  }

  private enterPod(step: ConfirmedStep, asked: ResourceAttributes, kubectl: string, plain: string): string[] {
    if (step.route === 'node')
      return [plain, ...this.expectToken(step, "A pod there may be privileged, and then has its node's files.")];
    if (asked.subresource !== 'exec' || !step.gives)
      return [
        plain,
        ...this.expectToken(step, "A pod there may hold any of its namespace's Secrets, ConfigMaps and tokens."),
      ];
    const read = `${kubectl} exec ${quote(asked.name)} -n ${quote(asked.namespace)} -- cat /var/run/secrets/kubernetes.io/serviceaccount/token`;
    return [comment(`In a pod that runs as ${this.userOf(step.gives)?.username}:`), ...this.takeToken(step, read)];
  }

  private relabel(asked: ResourceAttributes, kubectl: string): string {
    const name = asked.name || USUAL.namespace;
    const metadata = { name, labels: { 'pod-security.kubernetes.io/enforce': 'privileged' } };
    const object = { apiVersion: 'v1', kind: 'Namespace', metadata };
    if (asked.verb !== 'patch' || !asked.subresource) return this.put(asked, kubectl, object);
    return `${kubectl} apply --server-side --force-conflicts --subresource ${quote(asked.subresource)} -f - <<< ${json(object)}`;
  }

  private writeBinding(step: ConfirmedStep, asked: ResourceAttributes, kubectl: string): string {
    const { kind = 'ClusterRole', name = '' } = step.role ?? {};
    const user = this.userOf(step.gives)?.username ?? '';
    if (asked.verb === 'create') {
      const place = asked.namespace && ` -n ${quote(asked.namespace)}`;
      const type = asked.namespace ? 'rolebinding' : 'clusterrolebinding';
      return `${kubectl} create ${type} ${WITNESS}-${this.lines.length + 1}${place} --${kind.toLowerCase()} ${quote(name)} ${quote(`--user=${user}`)}`;
    }
    const binding = {
      apiVersion: RBAC_VERSION,
      kind: asked.namespace ? 'RoleBinding' : 'ClusterRoleBinding',
      metadata: {},
      roleRef: { kind, name },
      subjects: [{ kind: 'User', name: user }],
    };
    return this.put(asked, kubectl, binding);
  }

  private writeRole({ role, puts }: ConfirmedStep, asked: ResourceAttributes, kubectl: string): string {
    const target = this.cluster.objects.roles.get(`${role?.kind} ${asked.namespace}/${role?.name}`);
    const labels = target?.aggregationRule?.clusterRoleSelectors[0]?.matchLabels ?? undefined;
    const metadata = { name: labels ? WITNESS : role?.name, labels };
    // The apiserver refuses a Role that names a URL.
    const rules = puts?.rights.rules?.filter(({ nonResourceURLs }) => !asked.namespace || nonResourceURLs.length === 0);
    const object = { apiVersion: RBAC_VERSION, kind: role?.kind, metadata, rules };
    return this.put(asked, kubectl, object);
  }

  private requestCertificate(step: ConfirmedStep, kubectl: string): string[] {
    const user = this.userOf(step.gives);
    const escape = (text: string): string => text.replace(/[\\/+]/g, '\\$&');
    const groups = user?.groups.filter((group) => group !== 'system:authenticated') ?? [];
    const subject = [...groups.map((group) => `/O=${escape(group)}`), `/CN=${escape(user?.username ?? '')}`].join('');
    const signerName = step.gives === CERTIFIED ? CLIENT_SIGNER : KUBELET_SIGNER;
    const spec = { signerName, usages: ['digital signature', 'client auth'], request: 'REQUEST' };
    const object = json({
      apiVersion: 'certificates.k8s.io/v1',
      kind: 'CertificateSigningRequest',
      metadata: { name: WITNESS },
      spec,
    });
    return [
      `openssl req -new -newkey rsa:2048 -nodes -keyout ${WITNESS}.key -out ${WITNESS}.csr -subj ${quote(subject)}`,
      `${kubectl} create -f - <<< ${object.replace('REQUEST', `'"$(base64 < ${WITNESS}.csr | tr -d '\\n')"'`)}`,
    ];
  }

  private fetchCertificate({ opening }: ConfirmedStep, kubectl: string): string[] {
    const gives = this.witness.steps.findLast((step) => step.opening === 'requestCertificate')?.gives;
    return [
      ...(opening === 'writeApproval' ? [`${kubectl} certificate approve ${WITNESS}`] : []),
      `until ${kubectl} get csr ${WITNESS} -o 'jsonpath={.status.certificate}' | base64 -d > ${WITNESS}.crt && test -s ${WITNESS}.crt; do sleep 1; done`,
      ...(gives ? [this.logIn(gives, `--client-certificate ${WITNESS}.crt --client-key ${WITNESS}.key`)] : []),
    ];
  }
}

export function commandsOf(witness: Confirmed, cluster: ClusterModel): string[] {
  const script = new Script(witness, cluster);
  for (const step of witness.steps) script.add(step);
  if (witness.routes.at(-1) === 'node' && witness.steps.at(-1)?.route !== 'node')
    script.lines.push(
      comment('That identity is a node, which can read the Secrets and tokens of the pods that it is given.'),
    );
  return script.lines;
}
