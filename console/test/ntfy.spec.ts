// The webhook against a real ntfy server on loopback, read as ntfy's apps read it.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Acpd, ask } from './support/acpd.ts';
import { test as base, button, expect } from './support/fixtures.ts';
import { freePort } from './support/ports.ts';

const [USER, PASSWORD] = ['ada', 'p@ss:word/1'];

const test = base.extend<{ topic: string }>({
  // oxlint-disable-next-line no-empty-pattern
  topic: async ({}, provide) => {
    const [home, address] = [mkdtempSync(join(tmpdir(), 'acpd-ntfy-')), `127.0.0.1:${await freePort()}`];
    const [config, users] = [join(home, 'server.yml'), join(home, 'users.db')];
    writeFileSync(config, `listen-http: "${address}"\nauth-file: "${users}"\nauth-default-access: deny-all\n`);
    const env = { PATH: process.env.PATH, HOME: home, NTFY_CONFIG_FILE: config, NTFY_PASSWORD: PASSWORD };
    const server = spawn('ntfy', ['serve'], { env, stdio: 'ignore' });
    const ended = once(server, 'close');
    try {
      await expect(() => fetch(`http://${address}/v1/health`)).toPass({ timeout: 60_000 });
      execFileSync('ntfy', ['user', 'add', '--role=admin', USER], { env, stdio: 'pipe' });
      await provide(`http://${address}/acpd`);
    } finally {
      server.kill();
      await ended;
      rmSync(home, { recursive: true });
    }
  },
  acpd: async ({ topic }, provide) => {
    const url = topic.replace('//', `//${USER}:${encodeURIComponent(PASSWORD)}@`);
    const flags = '--notify-format ntfy --notify-details --notify-delay-ms 50'.split(' ');
    const acpd = await Acpd.start(['--notify-url', url, ...flags]);
    await provide(acpd);
    await acpd.stop();
  },
});

async function messagesIn(topic: string): Promise<{ message: string; click: string }[]> {
  const headers = { Authorization: `Basic ${btoa(`${USER}:${PASSWORD}`)}` };
  const lines = (await (await fetch(`${topic}/json?poll=1`, { headers })).text()).split('\n');
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

test('ntfy takes each kind of post, and its link leads to the request @desktop', async ({ acpd, topic, page }) => {
  const session = await acpd.newSession('Größe 合計');
  const arrival = async (count: number) => {
    await expect.poll(async () => (await messagesIn(topic)).length).toBe(count);
    return (await messagesIn(topic))[count - 1];
  };
  await acpd.turn(session, 'echo done');
  expect(await arrival(1)).toMatchObject({
    title: 'acpd',
    message: 'Größe 合計\nscript-agent has finished',
    tags: ['white_check_mark'],
  });

  // ntfy takes a body of over 4,096 bytes for a file, and this server refuses those.
  const long = '𝄞'.repeat(2000);
  await acpd.call('session/set_title', { sessionId: session, title: long.slice(0, 500) });
  await expect(acpd.turn(session, `fail -32603 ${long}`)).rejects.toThrow();
  expect(await arrival(2)).toMatchObject({ message: expect.stringMatching(/failed\n𝄞/), tags: ['warning'] });

  await acpd.begin(session, ask({ title: `rm -r ${long}` }));
  const waiting = await arrival(3);
  expect(waiting).toMatchObject({ message: expect.stringMatching(/waiting for an answer\nrm -r 𝄞/), priority: 4 });
  await page.goto((await acpd.link()).replace(acpd.url, `${acpd.daemon.url}/`));
  await expect(page.getByRole('heading', { name: 'Waiting for an answer' })).toBeVisible();
  await page.goto(waiting.click);
  await expect(button(page, 'Allow')).toBeVisible();
});
