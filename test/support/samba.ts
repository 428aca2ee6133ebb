import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from 'ldapts';
import { vi } from 'vitest';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { onCleanup, tempDir } from './cleanup.js';
import { run, start } from './processes.js';
import { fromDebian } from './toolsets.js';

const PACKAGES = 'samba samba-ad-provision samba-dsdb-modules samba-vfs-modules';
export const samba =
  fromDebian('/usr/share/samba/setup/provision.ldif', PACKAGES) && fromDebian('/usr/sbin/samba', PACKAGES);

export const DOMAIN_DN = 'DC=corp,DC=test';
export const PASSWORD = 'Pass-w0rd-1';

/** Samba's domain controller runs only as root. */
const asRoot = (program, args) => (process.getuid() === 0 ? [program, args] : ['sudo', ['-n', program, ...args]]);

/** A domain controller that serves only LDAP. Its ports are fixed, so it takes a loopback address of its own. */
export async function startSamba() {
  const dir = tempDir();
  const host = `127.${randomInt(64, 128)}.${randomInt(256)}.${randomInt(2, 255)}`;
  const authority = await createCa('domain-ca');
  const { cert, key } = await issueLeaf(authority, { commonName: 'dc', hosts: [host] });
  writeFileSync(join(dir, 'tls.crt'), cert);
  writeFileSync(join(dir, 'ca.crt'), authority.cert);
  writeFileSync(join(dir, 'empty.conf'), '');
  await run(...asRoot('sh', ['-c', 'umask 077; cat > tls.key']), { input: key, cwd: dir });
  const home = join(dir, 'dc');
  onCleanup(() => execFileSync(...asRoot('rm', ['-rf', home])));
  const options = {
    interfaces: `${host}/8`,
    'bind interfaces only': 'yes',
    'server services': 'ldap',
    'tls keyfile': join(dir, 'tls.key'),
    'tls certfile': join(dir, 'tls.crt'),
    'tls cafile': join(dir, 'ca.crt'),
    'pid directory': home,
    'ncalrpc dir': join(home, 'ncalrpc'),
    'log file': join(home, 'log'),
    'vfs objects': 'dfs_samba4 acl_xattr xattr_tdb',
  };
  const flags = Object.entries(options).map(([name, value]) => `--option=${name}=${value}`);
  const tool = async (...args) => {
    const { status, stdout, stderr } = await run(...asRoot('samba-tool', args));
    if (status !== 0) throw new Error(`samba-tool ${args[0]} ${args[1]}: ${stderr.slice(-2000)}`);
    return stdout;
  };
  await tool(
    ...['domain', 'provision', `--targetdir=${home}`, '--realm=CORP.TEST', '--domain=CORP', '--server-role=dc'],
    ...[
      '--dns-backend=NONE',
      '--host-name=dc',
      `--host-ip=${host}`,
      `--adminpass=${PASSWORD}`,
      `--configfile=${join(dir, 'empty.conf')}`,
    ],
    ...flags,
  );
  const conf = join(home, 'etc/smb.conf');
  const child = start(...asRoot(samba, ['--interactive', '--model=single', `--configfile=${conf}`, ...flags]));
  onCleanup(() => child.stop('SIGTERM'));

  const admin = new Client({ url: `ldaps://${host}`, tlsOptions: { ca: authority.cert } });
  onCleanup(() => admin.unbind());
  await vi
    .waitFor(() => admin.bind('Administrator@corp.test', PASSWORD), { timeout: 30_000, interval: 100 })
    .catch((error) => Promise.reject(new Error(`${error.message}\n${child.output}`)));
  const dnOf = (name) => `CN=${name},CN=Users,${DOMAIN_DN}`;
  return {
    host,
    ca: authority.cert,
    dnOf,
    tool: (...args) => tool(...args, `--configfile=${conf}`),
    addUser: (name, more = {}) =>
      admin.add(dnOf(name), {
        objectClass: 'user',
        sAMAccountName: name,
        userPrincipalName: `${name}@corp.test`,
        unicodePwd: Buffer.from(`"${PASSWORD}"`, 'utf16le'),
        userAccountControl: '512',
        ...more,
      }),
    addGroup: (name, ...members) =>
      admin.add(dnOf(name), { objectClass: 'group', sAMAccountName: name, member: members.map(dnOf) }),
  };
}
