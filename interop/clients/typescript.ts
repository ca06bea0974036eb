// Takes the official TypeScript client through the steps of `clients.test.ts`, and prints each one that passes.
import assert from 'node:assert/strict';
import { Peer } from '../lib/peer.ts';

const { ACP_URL = '', ACPD_TOKEN = '', LONG_PROMPT = '' } = process.env;
const cwd = process.cwd();

const first = await Peer.connect(ACP_URL, ACPD_TOKEN);
assert.equal(first.offered?.protocolVersion, 1);
assert.ok(first.offered.agentCapabilities?.loadSession && first.offered.agentCapabilities.sessionCapabilities?.close);
console.log('initialize');

const sessionId = await first.create(cwd);
console.log('new');

assert.equal(await first.say(sessionId, 'echo hello'), 'hello');
console.log('prompt');

const asking = first.say(sessionId, 'ask');
(await first.question(asking)).answer('allow_once');
assert.match(await asking, /"optionId":"allow"/);
console.log('permission');

const hanging = first.prompt(sessionId, 'echo started ;; hang');
await first.hears('started');
await first.agent.notify('session/cancel', { sessionId });
assert.equal(await hanging, 'cancelled');
console.log('cancel');

const history = Array.from({ length: 2000 }, (_, number) => String(number));
assert.equal(await first.say(sessionId, LONG_PROMPT), history.join(''));
const second = await Peer.connect(ACP_URL, ACPD_TOKEN);
await second.load(sessionId, cwd);
assert.deepEqual(second.chunks.slice(3, second.chunksBeforeResponse), history);
assert.equal(await second.say(sessionId, 'echo live'), 'live');
console.log('load');

await second.agent.request('session/close', { sessionId });
await first.hears('live');
assert.equal(await first.say(sessionId, 'echo open'), 'open');
await first.agent.request('session/close', { sessionId });
console.log('close');

first.close();
second.close();
