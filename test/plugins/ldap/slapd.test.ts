import fc from 'fast-check';
import { Attribute, Change } from 'ldapts';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { createCa } from '../../../src/setup/pki.js';
import { runBuiltin } from '../../support/builtin.js';
import { group, groupDn, ldapToken, person, personDn, startSlapd } from '../../support/slapd.js';

const [AUTHENTICATED, ABSTAIN, REJECTED] = [1, 2, 3];
const [ENRICHED, USER_REJECTED] = [1, 2];
const ODD_DN = 'cn=Ré (x*)\\, y,ou=people,o=t';
const many = Array.from({ length: 1100 }, (_, index) => group(`g${index}`, personDn('busy')));

describe('against OpenLDAP', () => {
  let server;
  beforeAll(async () => {
    server = await startSlapd([
      person('ann', { mail: 'ann@example.com' }),
      ...['busy', 'saved', 'guessed'].map((uid) => person(uid)),
      person('colon', { userPassword: 'a:é b' }),
      person('gone', { pwdAccountLockedTime: '000001010000Z' }),
      person('left', { pwdEndTime: '20200101000000Z' }),
      person('early', { pwdStartTime: '29990101000000Z' }),
      person('leaving', { pwdStartTime: '20200101000000Z', pwdEndTime: '29990101000000Z' }),
      person('boss', { mail: 'boss@example.com' }),
      person('boss', { dn: 'cn=guest,ou=people,o=t', cn: 'guest', mail: 'guest@example.com' }),
      ...['twin1', 'twin2'].map((uid) => person(uid, { mail: 'twin@example.com' })),
      person('r(é)*\\', { dn: ODD_DN, cn: 'Ré (x*), y' }),
      group('dev', personDn('ann'), ODD_DN, groupDn('all')),
      group('eng', groupDn('dev')),
      group('all', groupDn('eng')),
      ...many,
    ]);
  });
  const start = async (more = {}, on = server, files = {}) => {
    const plugin = await runBuiltin('ldap', on.config(more), { files: { ...on.files, ...files } });
    return { ...plugin, logIn: (credentials) => plugin.authenticate(ldapToken(credentials)) };
  };
  const setPassword = (dn, value) =>
    server.asRoot((client) =>
      client.modify(
        dn,
        new Change({ operation: 'replace', modification: new Attribute({ type: 'userPassword', values: [value] }) }),
      ),
    );

  test('every spelling of a name gives the same user, with nested groups through a cycle', async () => {
    const { logIn, authenticate, state } = await start();
    const { user } = await logIn('ann:pw');
    expect(user).toMatchObject({
      username: 'ann',
      uid: expect.stringMatching(/^[\da-f-]{36}$/),
      groups: ['dev', 'eng', 'all'],
    });
    for (const name of ['ANN', ' ann ', 'ａｎｎ', 'Ann@example.com'])
      expect((await logIn(`${name}:pw`)).user).toEqual(user);
    expect((await authenticate(`ldap.${ldapToken('ann:pw')}`)).user).toEqual(user);
    await vi.waitFor(() => expect(state.ready).toBe(true));
  });

  test('tokens get the verdict that fits them', async () => {
    const { logIn, authenticate } = await start();
    expect((await logIn('r(é)*\\:pw')).user).toMatchObject({ username: 'r(é)*\\', groups: ['dev', 'eng', 'all'] });
    expect((await logIn('colon:a:é b')).outcome).toBe(AUTHENTICATED);
    for (const credentials of [
      'ann:',
      'ann:\0',
      'ann:pw\n',
      'ann:no',
      'nobody:pw',
      'a*:pw',
      'ann)(uid=*:pw',
      'ann\0:pw',
      'gone:pw',
    ])
      expect((await logIn(credentials)).outcome, credentials).toBe(REJECTED);
    for (const token of ['ghp_abc', 'a.b.c', ldapToken('no colon'), 'abcd'.repeat(8)])
      expect((await authenticate(token)).outcome).toBe(ABSTAIN);
    expect((await authenticate('ldap.!')).outcome).toBe(REJECTED);
    await expect(logIn('twin@example.com:pw')).rejects.toThrow(/both .*twin/);
  });

  test('a username that two entries share logs neither in, whichever attribute found them', async () => {
    const userSearch = { baseDN: 'ou=people,o=t', username: 'mail', preferredUsernameAttr: 'uid' };
    for (const { logIn } of [await start(), await start({ userSearch })]) {
      await expect(logIn('guest@example.com:pw')).rejects.toThrow(/both .*uid=boss/);
      expect((await logIn('ann@example.com:pw')).user.username).toBe('ann');
    }
  });

  test('enrichment rejects an account outside its period of validity', async () => {
    const { enrich } = await start();
    const answers = await Promise.all(['left', 'early', 'leaving'].map((name) => enrich(name)));
    expect(answers.map(({ outcome }) => outcome)).toEqual([USER_REJECTED, USER_REJECTED, ENRICHED]);
  });

  test('no text in a name changes the filter', async () => {
    const { enrich } = await start({ allowUnknownUsers: true });
    const part = fc.constantFrom(
      '*',
      '(',
      ')',
      '\\',
      '\\2a',
      '\\61',
      'a',
      'nn',
      '|',
      '&',
      '=',
      'uid',
      ')(uid=*',
      'é',
      '!',
      ':dn:',
    );
    const names = fc.array(part, { minLength: 1, maxLength: 5 }).map((parts) => parts.join(''));
    const findsNobody = async (name) => {
      expect(await enrich(name)).toMatchObject({ outcome: ENRICHED, groups: [] });
    };
    await fc.assert(
      fc.asyncProperty(
        names.filter((name) => name !== 'ann'),
        findsNobody,
      ),
      { seed: 1, numRuns: 300 },
    );
  });

  test('enrichment needs no password, and rejects unknown, disabled and look-alike users', async () => {
    const { enrich } = await start();
    expect((await enrich('ANN@example.com')).groups).toEqual(['dev', 'eng', 'all']);
    for (const name of ['nobody', 'gone', 'ａｎｎ', 'ann '])
      expect((await enrich(name)).outcome, name).toBe(USER_REJECTED);
  });

  test("groups are read past the server's page, and its size limit is a failure", async () => {
    expect((await (await start()).logIn('busy:pw')).user.groups).toHaveLength(1100);
    const limited = await startSlapd([person('busy'), ...many.slice(0, 20)], { sizeLimit: '10' });
    await expect((await start({}, limited)).logIn('busy:pw')).rejects.toThrow(/size limit/);
  });

  test('a saved old password costs one bind, and the new one logs in', async () => {
    const { logIn } = await start();
    const answers = await Promise.all(
      ['saved', 'saved', 'SAVED', 'Saved', ' saved'].map((name) => logIn(`${name}:old`)),
    );
    for (let turn = 0; turn < 5; turn++) answers.push(await logIn('saved:old'));
    expect(answers.map(({ outcome }) => outcome)).toEqual(Array(10).fill(REJECTED));
    expect(await server.failures(personDn('saved'))).toBe(1);
    expect((await logIn('saved:pw')).outcome).toBe(AUTHENTICATED);
  });

  test('many different wrong passwords neither lock an account nor keep its owner out', async () => {
    const { logIn } = await start();
    await logIn('guessed:pw');
    await Promise.allSettled(Array.from({ length: 20 }, (_, index) => logIn(`guessed:wrong${index}`)));
    expect(await server.failures(personDn('guessed'))).toBe(2);
    expect((await logIn('guessed:pw')).outcome).toBe(AUTHENTICATED);
  });

  test('a wrong service password is sent once, fails logins, and is mended by its file', async () => {
    const { logIn, state, write, logs } = await start({}, server, { 'bind-pw': 'stale-secret' });
    const results = await Promise.allSettled(['ann', 'busy', 'saved', 'colon'].map((name) => logIn(`${name}:pw`)));
    for (const { reason } of results) expect(reason.message).toContain('refused the service account cn=service,o=t');
    expect([state.ready, await server.failures('cn=service,o=t')]).toEqual([false, 1]);
    await write({ 'bind-pw': '\ufeffservice-pw\r\n' });
    await vi.waitFor(() => expect(state.ready).toBe(true), 10_000);
    expect((await logIn('ann:pw')).outcome).toBe(AUTHENTICATED);
    expect(JSON.stringify([logs, results.map(({ reason }) => reason.message)])).not.toMatch(/stale-secret|service-pw/);
  });

  test('a changed password ends the hold on new ones', async () => {
    await server.asRoot((client) => client.add(personDn('typo'), { objectClass: 'inetOrgPerson', cn: 't', sn: 't' }));
    const { logIn } = await start();
    await Promise.all([logIn('typo:a'), logIn('typo:b')]);
    await expect(logIn('typo:new')).rejects.toThrow('wrongPasswords.limit');
    await setPassword(personDn('typo'), 'new');
    expect((await logIn('typo:new')).outcome).toBe(AUTHENTICATED);
  });

  test('StartTLS survives a restart of the server, and neither kind of TLS takes another CA', async () => {
    const own = await startSlapd([person('ann')]);
    const startTls = { host: `127.0.0.1:${own.port}`, startTLS: true };
    const { logIn } = await start(startTls, own);
    expect((await logIn('ann:pw')).outcome).toBe(AUTHENTICATED);
    await own.stop();
    await expect(logIn('ann:pw')).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    await own.start();
    expect((await logIn('ann:pw')).outcome).toBe(AUTHENTICATED);
    const files = { 'ldap-ca.crt': (await createCa('other')).cert };
    for (const more of [startTls, {}])
      await expect((await start(more, own, files)).logIn('ann:pw')).rejects.toThrow(/certificate/);
  });

  test("Dex's block works unchanged", async () => {
    const dex = {
      rootCA: '',
      rootCAData: btoa(server.files['ldap-ca.crt']),
      insecureNoSSL: false,
      insecureSkipVerify: false,
      bindPW: 'service-pw',
      bindPWFile: undefined,
      usernamePrompt: 'Email',
      userSearch: {
        baseDN: 'o=t',
        username: 'mail',
        idAttr: 'DN',
        emailAttr: 'mail',
        nameAttr: 'cn',
        preferredUsernameAttr: 'uid',
      },
      groupSearch: { baseDN: 'o=t', filter: '', userAttr: 'DN', groupAttr: 'member', nameAttr: 'cn' },
    };
    const { user } = await (await start(dex)).logIn('ann@example.com:pw');
    expect(user).toMatchObject({ username: 'ann', uid: personDn('ann'), groups: ['dev'] });
  });

  test.each([
    [{ baseDN: 'ou=wrong,o=t' }, 'check the baseDN'],
    [{ nameAttr: 'description' }, 'has no description'],
    [{ userMatchers: [{ userAttr: 'DN', groupAttr: 'member:1.2.840.113556.1.4.1941:' }] }, 'only Active Directory'],
  ])('groupSearch with %j is a failure, not a login without groups', async (change, message) => {
    await expect(
      (await start({ groupSearch: { ...server.config().groupSearch, ...change } })).logIn('ann:pw'),
    ).rejects.toThrow(message);
  });

  test.each([
    [{ kerberos: { enabled: true } }, /kerberos.*not supported/],
    [{ insecureSkipVerify: true }, /insecureSkipVerify.*not supported/],
    [{ host: 'ldap.invalid', insecureNoSSL: true }, /insecureNoSSL.*loopback/],
    [{ host: 'ldaps://127.0.0.1' }, /with no ldap/],
    [{ bindPWFile: undefined }, /bindDN and bindPWFile/],
    [{ bindPWFile: undefined, bindPW: '$LDAP_PW' }, /not expanded/],
    [{ userSearch: { baseDN: 'o=t', username: 'uid', filter: '(&(a=b)' } }, /no LDAP filter/],
  ])('%j is refused by name', async (more, message) => {
    await expect(runBuiltin('ldap', server.config(more), { files: server.files, offline: true })).rejects.toThrow(
      message,
    );
  });
});
