import * as z from 'zod';
import { pathIn, strictObject } from '../../files/schema.js';
import { declareKubeconfig } from '../../net/kubeconfig.js';
import type { Builtin, ConfiguredBuiltin } from '../builtin.js';
import { reviewHandlers } from './reviews.js';
import { signHandler } from './signing.js';
import { connectUpstream } from './upstream.js';

export const builtin: Builtin = {
  schema: (baseDir) =>
    // The default is that of the apiserver's own flags, so that a webhook moves over unchanged.
    strictObject({ kubeconfig: pathIn(baseDir), version: z.enum(['v1', 'v1beta1']).default('v1beta1') }).transform(
      ({ kubeconfig, version }): ConfiguredBuiltin => ({
        roles: ['authenticate', 'authorize', 'sign'],
        files: declareKubeconfig(kubeconfig),
        async start(host) {
          const post = await connectUpstream(kubeconfig, host);
          return { ...reviewHandlers(post, version), sign: signHandler(post) };
        },
      }),
    ),
};
