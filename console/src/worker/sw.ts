// Shows notifications, and keeps the console's own files so that an installed console opens without a network.
declare const self: ServiceWorkerGlobalScope;

const CACHE = `acpd:${self.registration.scope}`;
const FIRST_LOAD = ['', 'assets/app.js', 'assets/app.css', 'icon.svg'];

/** The daemon's copy wins whenever it can be had, so an upgrade shows at the next load. */
async function fromNetworkOrCache(request: Request, path: string): Promise<Response> {
  const cache = await caches.open(CACHE);
  const key = self.registration.scope + path;
  const response = await fetch(request).catch(() => Response.error());
  if (response.ok) await cache.put(key, response.clone()).catch(() => {});
  const unreachable = response.type === 'error' || response.status >= 500;
  return (unreachable && (await cache.match(key))) || response;
}

async function show(hash: string): Promise<void> {
  const url = self.registration.scope + hash;
  const [tab] = await self.clients.matchAll({ type: 'window' });
  // A tab that this worker does not control cannot be steered.
  const steered = await tab
    ?.focus()
    .then((focused) => focused.navigate(url))
    .catch(() => null);
  if (!steered) await self.clients.openWindow(url);
}

self.addEventListener('install', (event) => {
  const urls = FIRST_LOAD.map((path) => self.registration.scope + path);
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(urls)));
  void self.skipWaiting();
});

self.addEventListener('activate', (event) => event.waitUntil(self.clients.claim()));

self.addEventListener('fetch', (event) => {
  const [url = ''] = event.request.url.split('#');
  const path = url.slice(self.registration.scope.length);
  if (url.startsWith(self.registration.scope) && (FIRST_LOAD.includes(path) || path.startsWith('assets/'))) {
    event.respondWith(fromNetworkOrCache(event.request, path));
  }
});

type Pushed = Record<'title' | 'body' | 'navigate' | 'tag', string>;

self.addEventListener('push', (event) => {
  if (!event.data) return;
  const { title, body, navigate, tag } = (event.data.json() as { notification: Pushed }).notification;
  // A later message about a session replaces the earlier one, and still has to be heard.
  const options = { body, tag, renotify: true, icon: 'assets/icon.png', data: new URL(navigate).hash };
  event.waitUntil(self.registration.showNotification(title, options));
});

self.addEventListener('notificationclick', (event) => {
  event.notification.close();
  event.waitUntil(show(event.notification.data as string));
});
