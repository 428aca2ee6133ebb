import { resolve } from 'node:path';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { parseDuration, parseHost, parseNamespace, parsePort, repeatable } from './options.js';

interface Flags {
  dir: string;
  host?: [string, ...string[]];
  port?: number;
  probePort?: number;
  cacheTtl: number;
  kubernetesVersion: number;
  exemptNamespace?: string[];
  exemptUser?: string[];
  image?: string;
  force?: true;
  renew?: true;
  proxy?: true;
}

const OLDEST_MINOR = 30;
const FIRST_START_ONLY = [
  'port',
  'probePort',
  'cacheTtl',
  'kubernetesVersion',
  'exemptNamespace',
  'exemptUser',
  'image',
  'force',
];

function parseMinor(text: string): number {
  const minor = Number(/^v?1\.(\d{1,3})([.+-].*)?$/.exec(text)?.[1]);
  if (minor >= OLDEST_MINOR) return minor;
  throw new InvalidArgumentError(
    `Give a version such as 1.34; --authorization-config needs 1.${OLDEST_MINOR} or later.`,
  );
}

export function addInit(program: Command): void {
  program
    .command('init')
    .description(
      "write the configuration, certificates and apiserver files for a first start, and print the apiserver's flags",
    )
    .requiredOption('--dir <folder>', 'where to write; the apiserver must see it under the same path')
    .option(
      '--host <name>',
      "a name or IP address for the bridge's certificate; repeatable, and the apiserver calls the first (default: 127.0.0.1)",
      repeatable(parseHost),
    )
    .option('--port <port>', 'the port of the webhooks (default: 9443), or of the proxy (8443)', parsePort)
    .option('--probe-port <port>', 'the port of /livez, /readyz and /metrics (default: the next one)', parsePort)
    .addOption(
      new Option('--cache-ttl <duration>', 'how long the apiserver keeps an answer; 0 turns its caches off')
        .argParser(parseDuration)
        .default(5000, '5s'),
    )
    .addOption(
      new Option('--kubernetes-version <version>', 'the version of the apiserver')
        .argParser(parseMinor)
        .default(34, '1.34'),
    )
    .option(
      '--exempt-namespace <name>',
      "keep this namespace's service accounts away from the bridge; repeatable",
      repeatable(parseNamespace),
    )
    .option('--exempt-user <name>', 'keep this user away from the bridge; repeatable', repeatable())
    .option('--image <name>', "the static pod's image (default: localhost/kube-auth-bridge, at this version)")
    .addOption(
      new Option(
        '--proxy',
        "write the proxy's files instead, for a cluster whose apiserver flags are locked",
      ).conflicts(['cacheTtl', 'kubernetesVersion', 'exemptNamespace', 'exemptUser']),
    )
    .option('--force', 'replace existing files, the CA included')
    .addOption(
      new Option('--renew', 'only reissue the certificates, from the same CA; safe while all is running').conflicts(
        FIRST_START_ONLY,
      ),
    )
    .action(async (flags: Flags) => {
      const dir = resolve(flags.dir);
      // A stricter mask would hide the configuration from the pod's user. Secrets get their own mode.
      process.umask(0o022);
      if (flags.renew) {
        const { renew } = await import('../setup/renew.js');
        return console.log(`Renewed the certificates in ${dir}/pki until ${await renew(dir, flags.host)}.`);
      }
      const { init, initProxy } = await import('../setup/init.js');
      const port = flags.port ?? (flags.proxy ? 8443 : 9443);
      const common = {
        dir,
        hosts: flags.host ?? (['127.0.0.1'] as const),
        port,
        probePort: flags.probePort ?? (port === 65535 ? port - 1 : port + 1),
        image: flags.image,
        force: flags.force ?? false,
      };
      if (flags.proxy) {
        await initProxy(common);
        return console.log(
          `Wrote ${dir}. Add your plugins to bridge.yaml, and start the proxy in the cluster with:\n\n  kubectl apply -k ${dir}\n\nIts users need pki/ca.crt, and must reach it as ${common.hosts.join(' or ')}.`,
        );
      }
      const apiserverFlags = await init({
        ...common,
        cacheTtlMs: flags.cacheTtl,
        kubernetesMinor: flags.kubernetesVersion,
        exempt: { namespaces: flags.exemptNamespace ?? [], users: flags.exemptUser ?? [] },
      });
      console.log(
        `Wrote ${dir}. Copy static-pod.yaml to the kubelet's manifests, or start the bridge with:\n\n  kube-auth-bridge serve --config ${dir}/bridge.yaml\n`,
      );
      console.log(
        `Then give kube-apiserver these flags, and remove its --authorization-mode (kubeadm/ has them too):\n\n  ${apiserverFlags.join('\n  ')}`,
      );
    });
}
