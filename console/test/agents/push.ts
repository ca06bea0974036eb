// From a notification to an approved request, on the first real agent in $AGENTS.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from '@playwright/test';
import type { AgentName } from '../../../interop/lib/agents.ts';
import { Sandbox } from '../../../interop/lib/sandbox.ts';
import { Acpd } from '../support/acpd.ts';
import { card, expect } from '../support/fixtures.ts';
import { Hub } from '../support/hub.ts';
import { deliver, type PushService, tap, test, TRUSTING, turnOn } from '../support/push.ts';

const [AGENT] = (process.env.AGENTS ?? '').split(' ') as AgentName[];

test.use(TRUSTING);

const pushFlags = ({ origin }: PushService): string[] => ['--allow-push-origin', origin, '--notify-delay-ms', '0'];

async function approve(page: Page, service: PushService, acpd: Acpd, link: string, title: string): Promise<void> {
  await page.goto(link.trim());
  await turnOn(page);
  await page.goto('about:blank');

  const made = join(acpd.daemon.sandbox.workspace, 'approved');
  await acpd.begin(await acpd.newSession(), `run touch ${made}`);
  const shown = await deliver(page, await service.next());
  expect(shown).toEqual({ title, body: `${AGENT} is waiting for an answer` });
  await page.goto(await tap(page));
  await expect(card(page)).toContainText(`touch ${made}`);
  expect(existsSync(made)).toBe(false);
  await card(page).locator('.button.primary').tap();
  await expect.poll(() => existsSync(made)).toBe(true);
}

test('a phone with no open tab is told of a request, and approves it', async ({ page, service }) => {
  const acpd = await Acpd.serve(await Sandbox.create(AGENT), ['--agent', AGENT, ...pushFlags(service)], 'https');
  try {
    await approve(page, service, acpd, await acpd.daemon.owner('web', '--no-qr'), 'acpd');
  } finally {
    await acpd.stop();
  }
});

for (const maker of ['host', 'hub']) {
  test(`the same goes through a hub, from the link that the ${maker} prints`, async ({ page, service }) => {
    const hub = await Hub.start(pushFlags(service), 'https');
    try {
      const laptop = await hub.add('laptop', Acpd.serve(await Sandbox.create(AGENT), ['--agent', AGENT]));
      const link = await (maker === 'host' ? laptop.daemon.owner('web', '--no-qr') : hub.link('ann', 'approver'));
      expect(link).toContain(hub.url);
      await approve(page, service, laptop, link, 'laptop');
    } finally {
      await hub.stop();
    }
  });
}
