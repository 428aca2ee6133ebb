/** The requests of the soak, and what the design promises for each, written without the bridge's code. */
import fc from 'fast-check';

const VERDICTS = ['yes', 'no', 'pass'];
const NON_VERDICTS = ['zero', 'unknown', 'error', 'empty'];
const LIES = ['recant', 'admin'];
const MAX_ID = 200;

/** A script tells the plugins guard and grant what to do with one login or access: see fixtures/chaos.mjs. */
export function generateScripts(count, { faulty }) {
  const action = fc.oneof(
    { weight: 3000, arbitrary: fc.constantFrom(...VERDICTS) },
    { weight: 300, arbitrary: fc.constantFrom(...NON_VERDICTS, ...LIES) },
    { weight: faulty ? 4 : 0, arbitrary: fc.constantFrom('hang', 'break') },
  );
  const script = fc.record({
    // Few ids for the number of scripts, so that the cache and call sharing take part.
    id: fc.nat(Math.min(MAX_ID, Math.ceil(count / 100))),
    front: fc.constantFrom('webhook', 'proxy'),
    login: fc.boolean(),
    guard: action,
    grant: action,
    isLocked: fc.nat(9).map((digit) => digit === 0),
  });
  return fc.sample(fc.noBias(script), count);
}

function verdictOf(action, login) {
  // The first answer stands, and the identity guard rejects a login into system:masters.
  if (action === 'recant' || (action === 'admin' && login)) return 'no';
  return VERDICTS.includes(action) ? action : 'failure';
}

/** yes, no, pass or failure. The rules file comes first, and denies a locked namespace. Guard cannot allow. */
export function model({ front, login, guard, grant, isLocked }) {
  if (isLocked && !login) return 'no';
  const first = verdictOf(guard, login);
  const verdict = first === 'pass' || (first === 'yes' && !login) ? verdictOf(grant, login) : first;
  if (verdict !== 'pass') return verdict;
  // The proxy forwards what nobody denies, since RBAC comes next.
  return login ? 'no' : front === 'proxy' ? 'yes' : 'pass';
}
