// Runs a command where a real agent works offline, on the mock model and in a scratch HOME and directory.
//
//   node interop/launch.ts qwen "$PWD/target/debug/acpd" serve --agent qwen
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { AGENTS } from './lib/agents.ts';
import { Sandbox } from './lib/sandbox.ts';

const [name, program, ...args] = process.argv.slice(2);
const agent = AGENTS.find((known) => known === name);
if (!agent || !program) {
  console.error(`usage: node interop/launch.ts ${AGENTS.join('|')} COMMAND...`);
  process.exit(2);
}

const sandbox = await Sandbox.create(agent);
try {
  const child = spawn(program, args, { cwd: sandbox.workspace, env: sandbox.env, stdio: 'inherit' });
  // The terminal sends Ctrl-C to the command too, which needs the model and its HOME until it has stopped.
  process.on('SIGINT', () => {}).on('SIGTERM', () => child.kill());
  const [code] = await once(child, 'exit');
  process.exitCode = code ?? 1;
} finally {
  sandbox.remove();
}
