// Sets differences against the table, and words what is left.
import type { AgentName } from '../lib/agents.ts';
import { DIFFERENCES, type Rule } from './differences.ts';
import { compare, type Difference } from './facts.ts';
import { type Recording, SHARED, type Way } from './recording.ts';
import type { Script } from './scripts.ts';

const WIDTH = 200;
const NAMED_CASES = 4;

const holds = (list: string[] | undefined, value: string): boolean => list?.includes(value) ?? true;
const pathOf = ({ line }: Difference): string => line.slice(2).split(' = ')[0];

/** Shows a missing line above the extra one that took its place, from where they part. */
function word(first: Difference, all: Difference[]): string {
  const twin = all.find((one) => one.line[0] === '+' && one.step === first.step && pathOf(one) === pathOf(first));
  const lines = first.line[0] === '-' && twin ? [first.line, twin.line] : [first.line];
  const parting = [...first.line].findIndex((letter, at) => at > 1 && letter !== lines.at(-1)?.[at]);
  const from = parting > WIDTH - 40 ? parting - 40 : 0;
  const cut = (line: string) => (from ? `${line[0]} ${pathOf(first)} = …${line.slice(from)}` : line).slice(0, WIDTH);
  return lines.map((line) => `${first.channel} ${cut(line)}`).join('\n');
}

export class Verdict {
  readonly #agent: AgentName;
  readonly #everyLine: boolean;
  /** The rules that held for a case, and those that explained something. */
  readonly #tried = new Set<Rule>();
  readonly #used = new Set<Rule>();
  /** The cases that fail, by what they say. */
  readonly #failures = new Map<string, Set<string>>();
  readonly failed = new Set<string>();

  constructor(agent: AgentName, everyLine: boolean) {
    this.#agent = agent;
    this.#everyLine = everyLine;
  }

  /** Two sides that both do nothing would agree, so the direct one must show that the script works. */
  requireProof(name: string, { proof }: Script, { traffic, model, disk }: Recording): void {
    const heard = traffic.filter(({ from }) => from !== 'client');
    const mishap = heard.find(({ from }) => from === 'script')?.message;
    if (mishap) this.#fail(mishap, `${name} direct`);
    else if (proof && !proof.test(JSON.stringify([heard, model, Object.keys(disk)]))) {
      this.#fail(`the script did not bring about ${proof}`, `${name} direct`);
    }
  }

  judge(name: string, way: Way, direct: Recording, other: Recording): void {
    const [, client, script = name] = name.match(/^(\S+) (.*)$/) ?? [];
    const rules = DIFFERENCES.filter(
      (rule) =>
        holds(rule.agents, this.#agent) &&
        holds(rule.clients, client) &&
        holds(rule.ways, way) &&
        (rule.scripts?.test(script) ?? true),
    );
    for (const rule of rules) this.#tried.add(rule);
    const unexplained = compare(direct, other, name === SHARED).filter(({ channel, line }) => {
      const rule = rules.find((one) => one.line.test(`${channel} ${line}`));
      if (rule) this.#used.add(rule);
      return !rule;
    });
    for (const all of Map.groupBy(unexplained, ({ channel }) => channel).values()) {
      for (const one of this.#everyLine ? all : all.slice(0, 1)) {
        this.#fail(word(one, this.#everyLine ? [] : all), `${name} ${way}`, one.step);
      }
    }
  }

  #fail(text: string, where: string, step?: number): void {
    this.failed.add(where);
    const place = step === undefined ? where : `${where} (step ${step})`;
    this.#failures.set(text, (this.#failures.get(text) ?? new Set<string>()).add(place));
  }

  /** This holds only after a run of everything. */
  requireEveryRule(): void {
    for (const rule of [...this.#tried].filter((one) => !one.byChance && !this.#used.has(one))) {
      this.#fail(`"${rule.name}" no longer occurs: ${rule.line}`, 'differences.ts');
    }
  }

  toString(): string {
    const paragraphs = [...this.#failures].map(([text, [...places]]) => {
      const more = places.length > NAMED_CASES ? `, and ${places.length - NAMED_CASES} more` : '';
      return `FAIL ${this.#agent}: ${places.slice(0, NAMED_CASES).join(', ')}${more}\n${text.replaceAll(/^/gm, '  ')}\n`;
    });
    return paragraphs.join('');
  }
}
