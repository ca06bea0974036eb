import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Acpd, ask } from './support/acpd.ts';
import { test as base, button, expect, replies, send } from './support/fixtures.ts';

interface Endpoint {
  posts: { headers: IncomingHttpHeaders; body: string }[];
  /** How it answers the next posts; after these, with 200. */
  answers: (number | 'never')[];
  url: string;
}

const test = base.extend<{ endpoint: Endpoint }>({
  // oxlint-disable-next-line no-empty-pattern
  endpoint: async ({}, provide) => {
    const endpoint: Endpoint = { posts: [], answers: [], url: '' };
    const server = createServer(async (request, response) => {
      endpoint.posts.push({ headers: request.headers, body: await text(request) });
      const answer = endpoint.answers.shift() ?? 200;
      if (answer !== 'never') response.writeHead(answer).end();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    endpoint.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/topic`;
    await provide(endpoint);
    server.close().closeAllConnections();
  },
  acpd: async ({ flags, endpoint }, provide) => {
    const acpd = await Acpd.start([
      '--notify-url',
      endpoint.url,
      '--notify-delay-ms',
      '50',
      ...flags.split(' ').filter(Boolean),
    ]);
    await provide(acpd);
    await acpd.stop();
  },
});

test('a waiting request is posted, again after a failure, with a link and no text @desktop', async ({
  acpd,
  endpoint,
  page,
}) => {
  const session = await acpd.newSession('A secret title');
  endpoint.answers.push(503);
  await acpd.begin(session, ask({ title: 'A secret command' }));
  await expect.poll(() => endpoint.posts.length).toBe(2);
  const [first, second] = endpoint.posts;
  expect(second.body).toBe(first.body);
  expect(JSON.stringify(second)).not.toMatch(new RegExp(`secret|${acpd.daemon.token}`));
  const { url, ...rest } = JSON.parse(second.body);
  expect(rest).toMatchObject({ event: 'waiting', sessionId: session });

  await page.goto((await acpd.link()).replace(acpd.url, `${acpd.daemon.url}/`));
  await expect(page.getByRole('heading', { name: 'Waiting for an answer' })).toBeVisible();
  await page.goto(url);
  await expect(button(page, 'Allow')).toBeVisible();
});

test('a turn’s end is posted only with nobody watching, and a dead endpoint delays nothing @desktop', async ({
  acpd,
  endpoint,
  page,
  session,
}) => {
  await send(page, 'echo watched');
  await expect(replies(page)).toHaveText(['watched']);
  const unwatched = await acpd.newSession();
  endpoint.answers.push('never');
  await acpd.turn(unwatched, 'echo unseen');
  await expect.poll(() => endpoint.posts.length).toBe(1);
  await expect(acpd.turn(unwatched, 'fail -32603 secret')).rejects.toThrow('secret');
  await expect.poll(() => endpoint.posts.length).toBe(2);
  expect(endpoint.posts.map(({ body }) => JSON.parse(body))).toMatchObject([
    { event: 'finished', sessionId: unwatched },
    { event: 'failed', sessionId: unwatched },
  ]);
  expect(JSON.stringify(endpoint.posts)).not.toMatch(new RegExp(`secret|${session}`));
});

test.describe(() => {
  test.use({ flags: '--notify-format ntfy --notify-details' });
  test('ntfy gets its own form, with details only in the body @desktop', async ({ acpd, endpoint }) => {
    const session = await acpd.newSession('Größe');
    await acpd.begin(session, ask({ title: 'rm x\r\nClick: y' }));
    await expect.poll(() => endpoint.posts.length).toBe(1);
    const [{ headers, body }] = endpoint.posts;
    expect(headers).toMatchObject({ click: `${acpd.daemon.url}/#session=${session}`, priority: 'high' });
    expect(body).toMatch(/^Größe\n\S+ is waiting for an answer\nrm x\r\nClick: y$/);
  });
});

test('the title and a browser notification tell of another session @desktop', async ({ acpd, page, context }) => {
  await context.grantPermissions(['notifications']);
  const session = await acpd.newSession('Elsewhere');
  await page.goto(await acpd.link());
  await expect(page.getByRole('link', { name: 'Elsewhere' })).toBeVisible();
  const shown = () =>
    page.evaluate(async () =>
      (await (await navigator.serviceWorker.ready).getNotifications()).map(({ title, body }) => `${title}: ${body}`),
    );

  await acpd.turn(session, 'echo done');
  await expect(page).toHaveTitle('✓ Finished · acpd');
  await expect.poll(shown).toEqual([expect.stringMatching(/^Elsewhere: .* has finished$/)]);
  await acpd.begin(session, 'ask');
  await expect(page).toHaveTitle('(1) Waiting · acpd');
  await expect.poll(shown).toEqual([expect.stringMatching(/^Elsewhere: .* is waiting for an answer$/)]);

  await page.getByRole('link', { name: 'Elsewhere' }).click();
  await button(page, 'Allow').click();
  await expect(page).toHaveTitle('Elsewhere · acpd');
  await expect.poll(shown).toEqual([]);
});
