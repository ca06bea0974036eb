// The terminal's tests show the same requests. Those that are named after an agent were recorded from it.
import { readFileSync } from 'node:fs';
import type { RequestParams } from '../src/api/acp.ts';
import { ask, script } from './support/acpd.ts';
import { button, card, expect, expectUsable, replies, test } from './support/fixtures.ts';

interface Case {
  name: string;
  update?: object;
  method: string;
  params: RequestParams;
  card: string[];
}

const FILE = new URL('../../crates/acpd-testkit/tests/cli/requests.json', import.meta.url);
const CASES = JSON.parse(readFileSync(FILE, 'utf8')) as Case[];
const SIZES = [
  { width: 360, height: 640 },
  { width: 844, height: 390 },
];

test('a card shows all that a request would do, with its answers in view @phone', async ({ acpd, page, session }) => {
  test.slow();
  for (const { name, update, method, params, card: texts } of CASES) {
    await test.step(name, async () => {
      const before = update ? [`update ${JSON.stringify(update)}`] : [];
      await acpd.begin(session, script(...before, `request ${method} ${JSON.stringify(params)}`));
      for (const text of texts) await expect(card(page)).toContainText(text);
      const label = (kind: string) => params.options?.find((option) => option.kind === kind)?.name;
      const allow = button(card(page), label('allow_once') ?? 'Submit');
      const reject = button(card(page), label('reject_once') ?? 'Decline');
      for (const size of SIZES) {
        await page.setViewportSize(size);
        for (const part of [allow, reject, ...(await card(page).locator('.command').all())]) {
          await expect(part).toBeInViewport({ ratio: 0.99 });
        }
      }
      await reject.click();
      await expect(card(page)).toBeHidden();
    });
  }
});

test('a card says when there is more, and keeps the other answers a tap away @phone', async ({
  acpd,
  page,
  session,
}) => {
  const command = `${'true\n'.repeat(60)}rm -rf data`;
  const options = [
    { optionId: 'ever', name: 'Always', kind: 'allow_always' },
    { optionId: 'once', name: 'Allow', kind: 'allow_once' },
  ];
  await acpd.begin(session, ask({ kind: 'execute', rawInput: { command } }, { options }));
  await expect(button(page, 'More below')).toBeInViewport();
  await expectUsable(page);
  await page.locator('.request-body').evaluate((body) => body.scrollTo(0, body.scrollHeight));
  await expect(button(page, 'More below')).toBeHidden();
  await page.setViewportSize(SIZES[1]);
  for (const text of ['hang', 'hang']) await acpd.begin(session, text);
  await expect(page.getByText('2 messages are queued')).toBeVisible();
  await button(page, 'More').click();
  for (const name of ['Allow', 'Always']) await expect(button(page, name)).toBeInViewport({ ratio: 0.99 });
  await button(page, 'Always').click();
  await expect(replies(page)).toContainText(['"optionId":"ever"']);
});

test('a card says when its request is too large to show @desktop', async ({ acpd, page, session }) => {
  const toolCall = { toolCallId: 'big', title: 'Write it all', rawInput: { text: 'x'.repeat(17 * 1024 * 1024) } };
  const params = {
    sessionId: '$SESSION',
    options: [{ optionId: 'no', name: 'Reject', kind: 'reject_once' }],
    toolCall,
  };
  const line = JSON.stringify({ jsonrpc: '2.0', id: 'big', method: 'session/request_permission', params });
  await acpd.begin(session, script(`cat ${acpd.daemon.sandbox.write('request', `${line}\n`)}`, 'hang'));
  for (const reload of [false, true]) {
    if (reload) await page.reload();
    await expect(card(page)).toContainText('Write it all');
    await expect(card(page)).toContainText('too large to show whole');
  }
  await button(page, 'Reject').click();
  await expect(card(page)).toBeHidden();
});
