import { BinaryReader } from '@bufbuild/protobuf/wire';
import { status as Status, type Client, type ServiceError } from '@grpc/grpc-js';

export type Health = 'serving' | 'not serving' | 'unanswered' | ServiceError;

const TICK_MS = 100;
/** Two seconds, counted in ticks, so that a stall of this process is not blamed on the plugin. */
const PATIENCE_TICKS = 20;
const DEADLINE_MS = 60_000;

const CHECK = '/grpc.health.v1.Health/Check';
const STATUS_FIELD = 1;
const SERVING = 1;

/** The request is empty and the response one number, which is not worth the 80 ms that loading the .proto file takes. */
function isServing(response: Buffer): boolean {
  const reader = new BinaryReader(response);
  while (reader.pos < reader.len) {
    const [field, wireType] = reader.tag();
    if (field === STATUS_FIELD) return reader.int32() === SERVING;
    reader.skip(wireType);
  }
  return false;
}

function interpret(error: ServiceError | null, serving: boolean | undefined): Health {
  if (!error) return serving ? 'serving' : 'not serving';
  return error.code === Status.UNIMPLEMENTED || error.code === Status.NOT_FOUND ? 'serving' : error;
}

/** Asks the standard health service once. A plugin that has none counts as serving. */
export function checkHealth(client: Client): Promise<Health> {
  return new Promise((resolve) => {
    const options = { deadline: Date.now() + DEADLINE_MS };
    const call = client.makeUnaryRequest(
      CHECK,
      () => Buffer.alloc(0),
      isServing,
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
