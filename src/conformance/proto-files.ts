import { loadFileDescriptorSetFromBuffer, loadSync, type Options, type PackageDefinition } from '@grpc/proto-loader';
import { HEALTH_SET } from '../../gen/descriptors.js';
import { packageFile } from '../support/package-files.js';

const FILES = ['authenticator', 'enricher', 'authorizer', 'signer', 'plugin'].map(
  (name) => `kubeauth/plugin/v1/${name}.proto`,
);

/** The contract, read from the .proto files that ship in the package, with gRPC's health service. */
export function loadContract(options: Options = {}): PackageDefinition {
  return {
    ...loadSync(FILES, { includeDirs: [packageFile('proto')], ...options }),
    ...loadFileDescriptorSetFromBuffer(Buffer.from(HEALTH_SET, 'base64'), options),
  };
}
