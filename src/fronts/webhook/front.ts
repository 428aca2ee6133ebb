import { setTimeout } from 'node:timers/promises';
import type { Config } from '../../config/load.js';
import type { WatchOwner } from '../../files/watch.js';
import { formatAddress } from '../../net/address.js';
import { systemdSocket } from '../../net/listen.js';
import { assertServable, watchTls, type TlsMaterial } from '../../net/tls-files.js';
import type { RouteOptions } from './route.js';
import { WebhookServer } from './server.js';

/** How long the first connections wait for the plugins. A review that waits succeeds, where one that is taken early fails. */
const READY_WAIT_MS = { own: 1000, systemd: 5000 };
const READY_POLL_MS = 10;

/** The webhook server through its start: it takes the port first, and answers once there is an engine to answer with. */
export class WebhookFront {
  readonly server: WebhookServer;
  address = '';
  expiry: TlsMaterial['expiry'] = {};
  private readonly inherited = systemdSocket();

  constructor(
    private readonly settings: NonNullable<Config['server']>,
    options: Omit<RouteOptions, 'bodyTimeoutMs'>,
  ) {
    this.server = new WebhookServer({
      ...options,
      bodyTimeoutMs: settings.bodyTimeout,
      idleTimeoutMs: settings.idleTimeout,
    });
  }

  async bind(): Promise<void> {
    this.address = formatAddress(await this.server.listen(this.inherited ?? this.settings.listen));
  }

  /** Resolves once the certificates have loaded. Connections are taken when `isReady` says so, or the wait is over. */
  async open(owner: WatchOwner, isReady: () => boolean): Promise<void> {
    const { tls } = this.settings;
    let latest: TlsMaterial['pem'] = {};
    let isOpen = false;
    await watchTls(owner, { ...tls, ca: tls.clientCA }, ({ pem, expiry }) => {
      [latest, this.expiry] = [pem, expiry];
      if (isOpen) this.server.setTls(pem);
      else assertServable(pem);
    });
    const end = performance.now() + READY_WAIT_MS[this.inherited ? 'systemd' : 'own'];
    const openWhenReady = async (): Promise<void> => {
      while (!isReady() && performance.now() < end) await setTimeout(READY_POLL_MS);
      isOpen = true;
      this.server.setTls(latest);
    };
    void openWhenReady();
  }
}
