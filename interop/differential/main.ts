// The command: chooses the cases, plays them on each side, and prints the verdict.
import { mkdirSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { crc32 } from 'node:zlib';
import { type AgentName, AGENTS } from '../lib/agents.ts';
import { type ClientName, CLIENTS } from './clients.ts';
import { type Case, listCommands, nameOf, play } from './play.ts';
import { PROFILES } from './profiles.ts';
import { type Recording, SHARED, type Way, WAYS } from './recording.ts';
import { commandScript, featureScripts } from './scripts.ts';
import { Verdict } from './verdict.ts';

const USAGE = `usage: interop/differential/run AGENT... [SCRIPT...] [OPTION...]

  AGENT          ${AGENTS.join(', ')}, or agents for all five
  SCRIPT         a name such as plan, a slash command such as /clear, or commands for all of those
  --full         try each script with each client in each way, as naming a script, a client or a way does.
                 Otherwise a script meets each client and each way once, and a slash command one client and a sleep
  --quick        try only a quarter of the slash commands
  --again        print a failure, but fail only if its case fails a second time
  --client NAME  ${CLIENTS.join(', ')}; repeatable
  --way NAME     awake, sleep or kill; repeatable. direct sets the agent against itself, to check the suite
  --every-line   print every difference, and not only the first of each channel of each case
  --dump DIR     write each side's raw traffic to DIR/AGENT/WAY/CLIENT.SCRIPT.json`;

function refuse(reason: string): never {
  console.error(`${reason}\n\n${USAGE}`);
  process.exit(2);
}

function among<T extends string>(known: readonly T[], given?: string[]): T[] | undefined {
  return given?.map((word) => known.find((one) => one === word) ?? refuse(`${word} is not one of ${known.join(', ')}`));
}

const { values: options, positionals: words } = parseArgs({
  allowPositionals: true,
  options: {
    full: { type: 'boolean' },
    quick: { type: 'boolean' },
    again: { type: 'boolean' },
    client: { type: 'string', multiple: true },
    way: { type: 'string', multiple: true },
    'every-line': { type: 'boolean', default: false },
    dump: { type: 'string' },
    help: { type: 'boolean' },
  },
});
const agents = AGENTS.filter((agent) => words.includes(agent) || words.includes('agents'));
const wanted = words.filter((word) => ![...AGENTS, 'agents'].includes(word));
const clients = among<ClientName>(CLIENTS, options.client);
const ways = among<Way>(WAYS, options.way) ?? WAYS.filter((way) => way !== 'direct');
const narrowed = Boolean(wanted.length || clients || options.way);
if (options.help || !agents.length) refuse('Name an agent.');

// Some slash commands look for updates or open a web page.
if (Object.values(networkInterfaces()).some((addresses) => addresses?.some(({ internal }) => !internal))) {
  refuse('This suite needs a network of its own, and `unshare --map-root-user --net` did not give it one.');
}

/** The ways that a case has in the sample. They follow from its names, so that a new script moves no other. */
function sampled({ client, script: { name } }: Case): Way[] {
  const turn = (crc32(name) + CLIENTS.indexOf(client)) % CLIENTS.length;
  return ways.filter((way, index) => index === turn && (way === 'sleep' || !name.startsWith('/')));
}

const waysOf = (one: Case): Way[] => (narrowed || options.full ? ways : sampled(one));

async function casesOf(agent: AgentName): Promise<Case[]> {
  const needsCommands = !wanted.length || wanted.some((word) => word === 'commands' || word.startsWith('/'));
  const listed = needsCommands ? await listCommands(agent) : [];
  const commands = listed.filter((name) => !options.quick || crc32(name) % 4 === 0);
  const scripts = [...featureScripts(PROFILES[agent]), ...commands.map((name) => commandScript(PROFILES[agent], name))];
  among(['commands', ...scripts.map(({ name }) => name)], wanted);
  return scripts.flatMap((script) => {
    const isCommand = script.name.startsWith('/');
    if (wanted.length && !wanted.includes(script.name) && !(isCommand && wanted.includes('commands'))) return [];
    return (clients ?? CLIENTS).map((client) => ({ client, script })).filter((one) => waysOf(one).length);
  });
}

function dump(folder: string, recordings: Map<string, Recording>): void {
  if (!options.dump) return;
  mkdirSync(join(options.dump, folder), { recursive: true });
  for (const [name, recording] of recordings) {
    const file = `${name.replace(' ', '.').replaceAll('/', '_')}.json`;
    writeFileSync(join(options.dump, folder, file), JSON.stringify(recording, null, 1));
  }
}

async function judge(agent: AgentName, cases: Case[]): Promise<Verdict> {
  const started = Date.now();
  const seconds = () => Math.round((Date.now() - started) / 1000);
  const progress = (way: Way, { length }: Case[]) =>
    console.error(`${agent}: played ${length} ${way} by ${seconds()} s`);
  const verdict = new Verdict(agent, options['every-line']);
  const direct = await play(agent, 'direct', cases);
  progress('direct', cases);
  dump(`${agent}/direct`, direct);
  for (const one of cases) verdict.requireProof(nameOf(one), one.script, direct.get(nameOf(one)) as Recording);

  for (const way of ways) {
    const due = cases.filter((one) => waysOf(one).includes(way));
    const played = await play(agent, way, due);
    progress(way, due);
    dump(`${agent}/${way === 'direct' ? 'again' : way}`, played);
    // What belongs to no session is comparable only if the same scripts ran.
    if (!cases.every(({ script }) => due.some((one) => one.script === script))) played.delete(SHARED);
    for (const [name, recording] of played) verdict.judge(name, way, direct.get(name) as Recording, recording);
  }
  if (!narrowed && !options.quick && !options.again) verdict.requireEveryRule();

  console.log(
    `${verdict}${agent}: ${verdict.failed.size} failures in ${cases.flatMap(waysOf).length} cases, ${seconds()} s`,
  );
  return verdict;
}

for (const agent of agents) {
  const cases = await casesOf(agent);
  let { failed } = await judge(agent, cases);
  if (failed.size && options.again) {
    const names = new Set([...failed].map((place) => place.slice(0, place.lastIndexOf(' '))));
    const suspects = cases.filter((one) => names.has(nameOf(one)) || names.has(SHARED));
    console.log(`${agent}: playing the cases that failed again`);
    if (suspects.length) ({ failed } = await judge(agent, suspects));
  }
  if (failed.size) process.exitCode = 1;
}
