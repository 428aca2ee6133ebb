/** What the package's two programs share: how a mistake is shown, and how they end. */
import { Command, CommanderError } from 'commander';
import { ExplainedError } from '../support/errors.js';
import { packageVersion } from '../support/package-files.js';

const WRONG_USAGE = 2;

export function createProgram(name: string): Command {
  return new Command(name).version(packageVersion()).showHelpAfterError('(add --help for usage)').exitOverride();
}

export async function runProgram(program: Command): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : WRONG_USAGE;
    else if (error instanceof ExplainedError) {
      console.error(`${program.name()}: ${error.message}`);
      process.exitCode = 1;
    } else throw error;
  }
  // A library's idle socket or timer must not keep a finished command alive, and a piped report must not be cut short.
  process.stdout.write('', () => process.exit());
}
