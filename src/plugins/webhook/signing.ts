import * as z from 'zod';
import { userToJson } from '../../kubernetes/model/review-json.js';
import { issued, refuse } from '../../sdk/answers.js';
import type { Plugin } from '../../sdk/plugin.js';
import { describeError, type Post, readStatus } from './upstream.js';

/** A 401 or 403 may be about the bridge's own credentials, so only these are final. */
const REFUSALS = [400, 422];

const signedSchema = z.object({ status: z.object({ certificate: z.base64().min(1) }) });

export function signHandler(post: Post): Plugin['sign'] {
  return async ({ name, csrUid, signerName, request, usages, duration, requester }, context) => {
    const csr = {
      apiVersion: 'certificates.k8s.io/v1',
      kind: 'CertificateSigningRequest',
      metadata: { name, uid: csrUid },
      spec: {
        request: Buffer.from(request).toString('base64'),
        signerName,
        usages,
        expirationSeconds: duration?.seconds,
        ...userToJson(requester),
      },
      // Only approved requests are ever sent to a signer.
      status: { conditions: [{ type: 'Approved', status: 'True' }] },
    };
    const reply = await post(csr, context);
    if (REFUSALS.includes(reply.status)) return refuse(describeError(reply));
    const { certificate } = readStatus(reply, (body) => signedSchema.safeParse(body).data?.status);
    return issued(Buffer.from(certificate, 'base64').toString());
  };
}
