import { expect, test, vi } from 'vitest';
import { readText } from '../../src/files/read.js';
import { skipUnchanged } from '../../src/files/revision.js';
import { watchFiles } from '../../src/files/watch.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { TemporaryError, UserError } from '../../src/support/errors.js';
import { createLog } from '../../src/support/log.js';
import { StatusBoard } from '../../src/support/status-board.js';
import { onCleanup, tempDir } from '../support/cleanup.js';

test.each([
  ['apply', ['1', '2', '3']],
  ['read', ['1', '3']],
])('after a save during %s, what is put in force is %j', async (step, expected) => {
  const [dir, lifetime, applied] = [tempDir(), new AbortController(), []];
  onCleanup(() => lifetime.abort());
  await writeFiles(dir, { f: '1' });
  const saveDuring = async (now, text) => {
    if (now === step && text === '2') await writeFiles(dir, { f: '3' });
    return text;
  };
  await watchFiles(
    { board: new StatusBoard(createLog('silent')), signal: lifetime.signal },
    {
      kind: 'test',
      paths: [`${dir}/f`],
      read: async () => saveDuring('read', await readText(`${dir}/f`)),
      apply: async (text) => applied.push(await saveDuring('apply', text)),
    },
  );
  await writeFiles(dir, { f: '2' });
  await expect.poll(() => applied).toEqual(expected);
});

test.each([
  ['good', 'parsed', 1],
  ['broken', new UserError('f:1: wrong'), 1],
  ['unlucky', new TemporaryError('no worker'), 3],
])('the same %s text is loaded three times', async (text, outcome, parses) => {
  const parse = vi.fn(async () => (outcome instanceof Error ? Promise.reject(outcome) : outcome));
  const load = skipUnchanged(parse);
  for (let n = 0; n < 3; n++) expect(await load(text).catch(String)).toBe(String(outcome));
  expect(parse).toHaveBeenCalledTimes(parses);
  await load('other').catch(String);
  expect(parse).toHaveBeenCalledTimes(parses + 1);
});

test("two owners' notices about one source stay apart, and a part's end with it", () => {
  const board = new StatusBoard(createLog('silent'));
  const part = new AbortController();
  const notices = [board.createNotice('f'), board.createNotice('f'), board.child(part.signal).createNotice('f')];
  notices.forEach((notice, index) => notice.setProblem(`problem ${index}`));
  notices[0].setProblem(undefined);
  expect(board.problems).toEqual(['problem 1', 'problem 2']);
  part.abort();
  expect(board.problems).toEqual(['problem 1']);
});
