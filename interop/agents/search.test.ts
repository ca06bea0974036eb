// The search, on what the real agents named in $AGENTS send.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { AGENTS } from '../lib/agents.ts';
import { PATIENCE } from '../lib/daemon.ts';
import { Stage } from './stage.ts';

for (const agent of AGENTS.filter((name) => process.env.AGENTS?.split(' ').includes(name))) {
  describe(`${agent} in a search`, () => {
    const stage = new Stage(agent);

    test('has its replies, commands and paths found, each once', PATIENCE, async () => {
      const { daemon, cwd } = stage;
      const [peer, session] = await stage.open();
      peer.close();
      writeFileSync(join(cwd, 'badger_notes.txt'), 'some text\n');
      const tools = ['run echo walrus-$((6*7))', `write ${cwd}/otterDen.txt`, `read ${cwd}/badger_notes.txt`];
      for (const text of ['explain', ...tools]) {
        await daemon.command('prompt', '--on-permission', 'allow', '-s', session, text);
      }
      const expected = {
        'echo walrus': 'tool',
        'den.txt': 'tool',
        badger: 'tool',
        '計算 voila': 'reply',
        explain: 'prompt',
      };
      for (const [query, kind] of Object.entries(expected)) {
        const hits: { kind: string; snippet: string }[] = JSON.parse(await daemon.command('search', '--json', query));
        assert.equal(hits.filter((hit) => hit.kind === kind).length, 1, `${query}: ${JSON.stringify(hits)}`);
      }
    });
  });
}
