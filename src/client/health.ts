import { status as Status, type Client, type ServiceError } from '@grpc/grpc-js';
import { service } from 'grpc-health-check';

export type Health = 'serving' | 'not serving' | 'unanswered' | ServiceError;

const SERVING = 'SERVING';

/** Asks the standard health service once. A plugin that has none counts as serving. */
export function checkHealth(client: Client, timeoutMs: number): Promise<Health> {
  const method = service.Check;
  if (!method) throw new Error('grpc-health-check has no Check method');
  const { path, requestSerialize, responseDeserialize } = method;
  return new Promise((resolve) => {
    client.makeUnaryRequest(
      path,
      requestSerialize,
      responseDeserialize,
      {},
      { deadline: Date.now() + timeoutMs },
      (error, response) => {
        if (!error)
          resolve(response && 'status' in response && response.status === SERVING ? 'serving' : 'not serving');
        else if (error.code === Status.UNIMPLEMENTED || error.code === Status.NOT_FOUND) resolve('serving');
        else resolve(error.code === Status.DEADLINE_EXCEEDED ? 'unanswered' : error);
      },
    );
  });
}
