/** A test file that starts a program or a worker imports this, itself or through a helper. That puts it in a slower tier. */
import { processGuard } from './process-guard.js';

processGuard.isOpen = true;
