import { loadSync, type Options, type PackageDefinition } from '@grpc/proto-loader';
import { packageFile } from '../support/package-files.js';

const FILES = ['authenticator', 'enricher', 'authorizer', 'signer', 'plugin'].map(
  (name) => `kubeauth/plugin/v1/${name}.proto`,
);

/** The contract, read from the .proto files that ship in the package. */
export function loadContract(options: Options = {}, moreFiles: readonly string[] = []): PackageDefinition {
  return loadSync([...FILES, ...moreFiles], { includeDirs: [packageFile('proto')], ...options });
}
