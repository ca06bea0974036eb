// From a notification to an approved request, on the first real agent in $AGENTS.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentName } from '../../../interop/lib/agents.ts';
import { Sandbox } from '../../../interop/lib/sandbox.ts';
import { Acpd } from '../support/acpd.ts';
import { card, expect } from '../support/fixtures.ts';
import { deliver, tap, test, TRUSTING, turnOn } from '../support/push.ts';

const [AGENT] = (process.env.AGENTS ?? '').split(' ') as AgentName[];

test.use(TRUSTING);

test('a phone with no open tab is told of a request, and approves it', async ({ page, service }) => {
  const flags = ['--agent', AGENT, '--allow-push-origin', service.origin, '--notify-delay-ms', '0'];
  const acpd = await Acpd.serve(await Sandbox.create(AGENT), flags, 'https');
  try {
    await page.goto((await acpd.daemon.owner('web', '--no-qr')).trim());
    await turnOn(page);
    await page.goto('about:blank');

    const made = join(acpd.daemon.sandbox.workspace, 'approved');
    await acpd.begin(await acpd.newSession(), `run touch ${made}`);
    const shown = await deliver(page, await service.next());
    expect(shown).toEqual({ title: 'acpd', body: `${AGENT} is waiting for an answer` });
    await page.goto(await tap(page));
    await expect(card(page)).toContainText(`touch ${made}`);
    expect(existsSync(made)).toBe(false);
    await card(page).locator('.button.primary').tap();
    await expect.poll(() => existsSync(made)).toBe(true);
  } finally {
    await acpd.stop();
  }
});
