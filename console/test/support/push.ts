// Stands in for a browser maker's push service, which no test can reach, and for the browser's link to it.
import { createECDH, createPublicKey, randomBytes, verify } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Page } from '@playwright/test';
import { LAUNCH } from './browser.ts';
import { test as base, button, expect } from './fixtures.ts';

/** By the author of RFC 8291. It shares no code with the daemon. */
const ece = createRequire(import.meta.url)('http_ece') as { decrypt(body: Buffer, options: object): Buffer };

interface Shown {
  title: string;
  body: string;
}

/** A service worker needs a certificate that the whole browser accepts. */
export const TRUSTING = { launchOptions: { ...LAUNCH, args: [...LAUNCH.args, '--ignore-certificate-errors'] } };

export class PushService {
  origin = '';
  readonly #posts: { request: IncomingMessage; body: Buffer }[] = [];
  readonly #keys = createECDH('prime256v1');
  readonly #auth = randomBytes(16).toString('base64url');
  /** What the browser subscribed with. */
  #serverKey = Buffer.alloc(0);
  readonly #server = createServer(async (request, response) => {
    this.#posts.push({ request, body: await buffer(request) });
    response.writeHead(201).end();
  });

  async start(): Promise<this> {
    this.#keys.generateKeys();
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.origin = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return this;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  /** Makes the page's subscriptions lead here. */
  async serve(page: Page): Promise<void> {
    await page.context().grantPermissions(['notifications']);
    await page.exposeFunction('subscribeAtStandIn', (key: number[]) => {
      this.#serverKey = Buffer.from(key);
      const keys = { p256dh: this.#keys.getPublicKey('base64url'), auth: this.#auth };
      return { endpoint: `${this.origin}/device`, expirationTime: null, keys };
    });
    await page.addInitScript(`PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
      const made = await subscribeAtStandIn([...applicationServerKey]);
      return { toJSON: () => made };
    }`);
  }

  /** Waits for the next message, checks who signed it, and decrypts it. */
  async next(): Promise<string> {
    await expect.poll(() => this.#posts.length).toBeGreaterThan(0);
    const [{ request, body }] = this.#posts.splice(0, 1);
    expect(request.headers).toMatchObject({ 'content-encoding': 'aes128gcm', ttl: expect.stringMatching(/^\d+$/) });
    const proof = /^vapid t=(.+\.(.+))\.(.+), k=(.+)$/.exec(request.headers.authorization ?? '') ?? [];
    const [, signed = '', claims, signature, named] = proof;
    expect(named).toBe(this.#serverKey.toString('base64url'));
    const [x, y] = [1, 33].map((at) => this.#serverKey.toString('base64url', at, at + 32));
    const key = createPublicKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', x, y } });
    const bytes = Buffer.from(signature, 'base64url');
    expect(verify('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' }, bytes)).toBe(true);
    const { aud, exp, sub } = JSON.parse(Buffer.from(claims, 'base64url').toString());
    expect([aud, Math.floor((exp - Date.now() / 1000) / 86_400), sub.slice(0, 8)]).toEqual([
      this.origin,
      0,
      'https://',
    ]);
    return ece.decrypt(body, { version: 'aes128gcm', privateKey: this.#keys, authSecret: this.#auth }).toString();
  }
}

export const test = base.extend<{ service: PushService }>({
  service: async ({ page }, provide) => {
    const service = await new PushService().start();
    await service.serve(page);
    await provide(service);
    service.stop();
  },
});

export async function turnOn(page: Page): Promise<void> {
  // Until the server has offered push, the button only asks the browser.
  await expect(async () => {
    await button(page, 'Notify me').click();
    await expect(page.getByRole('dialog')).toBeVisible({ timeout: 1000 });
  }).toPass();
  await button(page, 'Save').click();
  await expect(button(page, 'Notifications')).toBeVisible();
}

/** Hands a message to the console's service worker as the browser would, and gives the notification that it shows. */
export async function deliver(page: Page, data: string): Promise<Shown> {
  const devtools = await page.context().newCDPSession(page);
  const found = new Promise<{ registrationId: string; scopeURL: string }>((resolve) => {
    devtools.on('ServiceWorker.workerRegistrationUpdated', ({ registrations: [first] }) => first && resolve(first));
  });
  await devtools.send('ServiceWorker.enable');
  const { registrationId, scopeURL } = await found;
  await devtools.send('ServiceWorker.deliverPushMessage', { origin: new URL(scopeURL).origin, registrationId, data });
  const shown = (): Promise<Shown[]> =>
    worker(page).evaluate(
      'registration.getNotifications().then((all) => all.map(({ title, body }) => ({ title, body })))',
    );
  await expect.poll(shown).toHaveLength(1);
  return (await shown())[0];
}

/** Taps the notification that is shown. Only a real tap may open a window, so this takes the address that it asks for. */
export async function tap(page: Page): Promise<string> {
  return worker(page).evaluate(`new Promise(async (opened) => {
    clients.openWindow = opened;
    const [notification] = await registration.getNotifications();
    dispatchEvent(Object.assign(new NotificationEvent('notificationclick', { notification }), { waitUntil() {} }));
  })`);
}

const worker = (page: Page) => page.context().serviceWorkers()[0];
