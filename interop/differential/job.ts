// A command that runs until the script lets it end, so that no clock decides whether it outlives a sleep.
import { execFileSync } from 'node:child_process';
import { closeSync, constants, existsSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../lib/daemon.ts';
import type { Session } from './session.ts';

const gates = new WeakMap<Session, number>();

/** Gives `undefined` if nobody reads the pipe. */
function ifRead(use: () => number): number | undefined {
  try {
    return use();
  } catch (error) {
    if (!['ENXIO', 'EPIPE'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
  }
}

export async function startJob(session: Session, launch: (command: string) => Promise<void>): Promise<void> {
  const [gate, script] = ['gate', 'job.sh'].map((name) => join(session.folder, name));
  execFileSync('mkfifo', [gate]);
  writeFileSync(script, 'cd "$(dirname "$0")" && read -r word <gate && echo "$word" && touch finished\n');
  await launch(`sh ${script}`);
  gates.set(session, await eventually(() => ifRead(() => openSync(gate, constants.O_WRONLY | constants.O_NONBLOCK))));
  session.working = true;
}

/** Resolves with whether the job was still there to finish. */
export async function finishJob(session: Session): Promise<boolean> {
  const gate = gates.get(session) as number;
  const alive = ifRead(() => writeSync(gate, 'released\n'));
  closeSync(gate);
  session.working = false;
  if (alive) await eventually(() => existsSync(join(session.folder, 'finished')));
  else session.hear('script', 'the background command was killed');
  return Boolean(alive);
}
