import { beforeAll, describe, expect, test, vi } from 'vitest';
import { lacksNamespace } from '../../src/kubernetes/model/known-resources.js';
import { reaches } from '../../src/kubernetes/model/request-set.js';
import { parseTarget } from '../../src/kubernetes/model/target.js';
import { apiClient, inBatches } from '../support/api-client.js';
import { startBridge } from '../support/bridge.js';
import { startCluster } from '../support/cluster.js';
import { makeRequest } from '../support/csr.js';
import { onePlugin } from '../support/local-bridge.js';
import { customResourceDefinition, SAMPLES } from '../support/sample-objects.js';

const MARKER = 'only-in-the-stored-object';
const MERGE = { 'content-type': 'application/merge-patch+json' };

describe('the table of actions, against what a real apiserver does', () => {
  let send, types, seen;
  let objects = 0;
  const read = async (path) => JSON.parse((await send('GET', path)).text);
  const collectionOf = ({ base, namespaced, resource }) =>
    `${base}${namespaced ? '/namespaces/default' : ''}/${resource}`;

  async function discover() {
    const { groups } = await read('/apis');
    const lists = await Promise.all(
      ['/api/v1', ...groups.map((group) => `/apis/${group.preferredVersion.groupVersion}`)].map(read),
    );
    return lists.flatMap(({ groupVersion, resources }) =>
      resources.map((found) => {
        const [resource, subresource = ''] = found.name.split('/');
        const apiGroup = groupVersion.split('/').at(-2) ?? '';
        const base = `${apiGroup ? '/apis' : '/api'}/${groupVersion}`;
        const apiVersion = found.version ? [found.group, found.version].filter(Boolean).join('/') : groupVersion;
        return { ...found, resource, subresource, apiGroup, base, apiVersion };
      }),
    );
  }

  /** Two groups serve the same objects if discovery gives them one hash. A rule names the first. */
  function homeOf({ base, resource }) {
    const parent = types.find((type) => type.base === base && type.name === resource);
    return types.find((type) => type.name === resource && type.storageVersionHash === parent.storageVersionHash);
  }

  /** Each verb as a request that the subresource would accept. None of them holds the marker. */
  function requestsFor(type, stored) {
    const { apiVersion, kind, subresource } = type;
    const { name } = stored.metadata;
    const path = [collectionOf(type), name, subresource].filter(Boolean).join('/');
    const fields = {
      Scale: { metadata: { name }, spec: { replicas: 3 } },
      Eviction: { metadata: { name } },
      Binding: { metadata: { name }, target: { name: 'a-node' } },
      TokenRequest: { spec: {} },
    }[kind] ?? {
      ...stored,
      metadata: { ...stored.metadata, annotations: { touched: 'yes' }, managedFields: undefined },
    };
    const body = { ...fields, apiVersion, kind };
    const patch = kind === 'Scale' ? fields : { metadata: { labels: { touched: 'yes' } }, status: { replicas: 2 } };
    const selected = `${collectionOf(type)}?fieldSelector=metadata.name%3D${name}`;
    return {
      get: ['GET', path],
      create: ['POST', subresource ? path : collectionOf(type), { body }],
      update: ['PUT', path, { body }],
      patch: ['PATCH', path, { body: patch, headers: MERGE }],
      delete: ['DELETE', path],
      list: ['GET', selected],
      watch: ['GET', `${selected}&watch=1&timeoutSeconds=1`],
      deletecollection: ['DELETE', selected],
    };
  }

  /** Sends one request to a new object, and returns the actions that it turned out to be. */
  async function attempt({ type, home = homeOf(type), verb, csr }) {
    const name = `o${++objects}`;
    const sample = SAMPLES[home.resource](name, csr);
    const metadata = { name, ...sample.metadata, annotations: { marker: MARKER } };
    const created = await send('POST', collectionOf(home), {
      body: { apiVersion: home.apiVersion, kind: home.kind, ...sample, metadata },
    });
    expect(created.code, created.text).toBe(201);
    const stored = JSON.parse(created.text);
    const [method, path, options] = requestsFor(type, stored)[verb];
    const reply = await send(method, path, options);
    const after = await read(`${collectionOf(home)}/${metadata.name}`);
    // The apiserver's own controllers write the status of some kinds, so a change counts only after a success.
    const hasChanged =
      method !== 'GET' && reply.code < 300 && after.metadata.resourceVersion !== stored.metadata.resourceVersion;
    const scope = {
      apiGroups: [home.apiGroup],
      resources: [home.resource],
      namespaces: home.namespaced ? ['default'] : undefined,
      resourceNames: [metadata.name],
    };
    return [reply.text.includes(MARKER) && 'read', hasChanged && 'write'].filter(Boolean).map((action) => ({
      what: `${action} by ${verb} ${type.name}${type.apiGroup && ` in ${type.apiGroup}`}`,
      isInTable: reaches({ actions: [action], ...scope }, parseTarget(method, path)),
    }));
  }

  beforeAll(async () => {
    const cluster = await startCluster(['--authorization-mode=RBAC', '--disable-admission-plugins=ServiceAccount']);
    ({ send } = apiClient(cluster));
    const kind = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
    await cluster.apply({ ...kind, ...customResourceDefinition('widgets') });
    await vi.waitUntil(async () => (types = await discover()).some(({ name }) => name === 'widgets/scale'), 30_000);

    const csr = btoa(makeRequest('/CN=a').pem);
    const verbsOf = ({ subresource }) => [
      'get',
      'create',
      'update',
      'patch',
      'delete',
      ...(subresource ? [] : ['list', 'watch', 'deletecollection']),
    ];
    const attempts = types
      .filter(({ resource }) => resource in SAMPLES)
      .flatMap((type) => verbsOf(type).map((verb) => ({ type, verb, csr })));
    const bindings = types.find(({ name }) => name === 'bindings');
    attempts.push({ type: bindings, home: types.find(({ name }) => name === 'pods'), verb: 'create' });
    seen = (await inBatches(attempts, attempt)).flat();
  });

  test('every kind with a subresource was tried', () => {
    expect(types.filter(({ subresource, resource }) => subresource && !(resource in SAMPLES))).toEqual([]);
  });

  test('the walk sees the ways that people overlook', () => {
    expect(seen.map(({ what }) => what)).toEqual(
      expect.arrayContaining([
        'read by patch secrets',
        'read by deletecollection secrets',
        'read by delete pods',
        'read by get pods/ephemeralcontainers',
        'read by get pods/resize',
        'read by watch events in events.k8s.io',
        'read by update widgets/status in example.com',
        'write by patch widgets/status in example.com',
        'write by patch widgets/scale in example.com',
        'write by update deployments/scale in apps',
        'write by create pods/eviction',
        'write by create pods/binding',
        'write by create bindings',
        'write by update namespaces/finalize',
      ]),
    );
  });

  test('no request that returned or changed an object is missing from the table', () => {
    expect(seen.filter(({ isInTable }) => !isInTable)).toEqual([]);
  });

  test('the resources that have no namespace are those that discovery names', () => {
    expect(types.filter((type) => lacksNamespace(type) === type.namespaced).map(({ name }) => name)).toEqual([]);
  });
});

test('behind a real apiserver, a deny holds for every way to ask', async () => {
  const deny = { effect: 'deny', groups: ['dev'], except: { groups: ['on-call'] }, apiGroups: [''] };
  const rules = [
    { ...deny, actions: ['read'], resources: ['secrets'], namespaces: ['default'] },
    { ...deny, verbs: ['*'], resources: ['services/proxy'], resourceNames: ['vault'] },
  ];
  const files = { 'rules.yaml': { rules }, 'tokens.csv': 'ann,ann,1,dev\nbob,bob,2,"dev,on-call"\n' };
  const local = { builtin: 'static', config: { rules: 'rules.yaml', tokens: 'tokens.csv' } };
  const cluster = await startCluster((await startBridge(onePlugin(local), { files })).flags);
  await cluster.kubectl('create clusterrolebinding dev --clusterrole=cluster-admin --group=dev');
  await cluster.kubectl('create secret generic db');
  await cluster.kubectl('create service clusterip vault --tcp=80');
  await cluster.apply({ apiVersion: 'v1', kind: 'Endpoints', metadata: { name: 'vault' } });
  const { send } = apiClient(cluster);
  const codesOf = (token) =>
    Promise.all(
      [
        send('PATCH', '/api/v1/namespaces/default/secrets/db', { token, headers: MERGE, body: {} }),
        send('GET', '/api/v1/secrets', { token }),
        send('GET', '/api/v1/nodes', { token }),
        ...['vault', 'vault:80', 'https:vault:80', 'other:80'].map((name) =>
          send('GET', `/api/v1/namespaces/default/services/${name}/proxy/`, { token }),
        ),
      ].map(async (reply) => (await reply).code),
    );
  // 503 is the apiserver's answer for a service that it has found, and that has no endpoints.
  await expect.poll(() => codesOf('bob')).toEqual([200, 200, 200, 503, 503, 503, 404]);
  expect(await codesOf('ann')).toEqual([403, 403, 200, 403, 403, 403, 404]);
});
