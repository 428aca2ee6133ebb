import { status as Status, type Client, type ServiceError } from '@grpc/grpc-js';
import { service } from 'grpc-health-check';

export type Health = 'serving' | 'not serving' | 'unanswered' | ServiceError;

const TICK_MS = 100;
/** Two seconds, counted in ticks, so that a stall of this process is not blamed on the plugin. */
const PATIENCE_TICKS = 20;
const DEADLINE_MS = 60_000;

function interpret(error: ServiceError | null, response: object | undefined): Health {
  if (!error) return response && 'status' in response && response.status === 'SERVING' ? 'serving' : 'not serving';
  return error.code === Status.UNIMPLEMENTED || error.code === Status.NOT_FOUND ? 'serving' : error;
}

/** Asks the standard health service once. A plugin that has none counts as serving. */
export function checkHealth(client: Client): Promise<Health> {
  const method = service.Check;
  if (!method) throw new Error('grpc-health-check has no Check method');
  const { path, requestSerialize, responseDeserialize } = method;
  return new Promise((resolve) => {
    const options = { deadline: Date.now() + DEADLINE_MS };
    const call = client.makeUnaryRequest(
      path,
      requestSerialize,
      responseDeserialize,
      {},
      options,
      (error, response) => {
        clearInterval(ticker);
        resolve(interpret(error, response));
      },
    );
    let ticks = 0;
    const ticker = setInterval(() => {
      if (++ticks < PATIENCE_TICKS) return;
      resolve('unanswered');
      call.cancel();
    }, TICK_MS);
  });
}
