// Sessions that were begun outside acpd are offered, if $AGENTS names the agent.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { PATIENCE } from '../lib/daemon.ts';
import { Stage } from './stage.ts';

// Qwen Code lists one directory at a time, so acpd has to find the others.
if (process.env.AGENTS?.includes('qwen')) {
  describe('qwen', () => {
    const stage = new Stage('qwen', ['--agent', 'qwen', '--no-preheat']);

    test('lists the sessions that were begun in a subdirectory, past its first page', PATIENCE, async () => {
      const [peer, session] = await stage.open('deep/be-low');
      await peer.say(session, 'stream 2');
      // A daemon with another data directory is as much a stranger as the agent's own terminal.
      await stage.daemon.stop();
      rmSync(stage.daemon.env.ACPD_DATA_DIR, { recursive: true });
      const projects = join(stage.daemon.sandbox.home, '.qwen/projects');
      const chats = join(projects, readdirSync(projects).find((name) => name.endsWith('be-low')) ?? '', 'chats');
      const chat = readFileSync(join(chats, `${session}.jsonl`), 'utf8');
      const copies = Array.from({ length: 25 }, (_, n) => {
        const id = randomUUID();
        writeFileSync(join(chats, `${id}.jsonl`), chat.replaceAll(session, id));
        // Its cursor is a file's time, so it would skip those that share one.
        utimesSync(join(chats, `${id}.jsonl`), 1000 + n, 1000 + n);
        return id;
      });

      await stage.daemon.start();
      const listed = await stage.daemon.command('ls', '--all', '--json');
      for (const part of [session, ...copies, join(stage.cwd, 'deep/be-low')]) assert.ok(listed.includes(part), listed);
    });
  });
}
