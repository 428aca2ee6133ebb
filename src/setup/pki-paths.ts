/** Where `init` and `dev` keep certificates and keys, from the folder that they write. */

export function pathsOfKeyPair(name: string): { cert: string; key: string } {
  return { cert: `pki/${name}.crt`, key: `pki/${name}.key` };
}

export const PKI = {
  ca: pathsOfKeyPair('ca'),
  server: pathsOfKeyPair('server'),
  proxy: pathsOfKeyPair('proxy'),
  /** The certificate that the apiserver presents to the webhooks. */
  apiserver: pathsOfKeyPair('apiserver'),
};
