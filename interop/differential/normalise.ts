// The one place where ids, times and paths, which differ between any two runs, are made the same.

const REPLACEMENTS: [RegExp, string][] = [
  [/acpd-interop-[A-Za-z0-9]{6}/g, 'SANDBOX'],
  [/127\.0\.0\.1:\d+/g, 'MODEL'],
  [/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, 'ID'],
  [/\b(call|msg|fc|resp)_[0-9a-f]{20}/g, '$1_ID'],
  [/\d{4}-\d\d-\d\dT[\d:.-]+Z?/g, 'TIME'],
  [/\b(\d+m )?\d+(\.\d+)? ?m?s\b/g, 'SPAN'],
  [/[0-9a-f]{64}/g, 'HASH'],
  // Claude's ids of subagents, background commands and reminders, and its random names for plans.
  [/\ba[0-9a-f]{16}\b|\b[0-9a-f]{32}\b/g, 'ID'],
  [/(ID: |tasks\/|results\/|<task-id>|^)b(?=[a-z]*\d|\w{8}\.|\w{8}<)[0-9a-z]{8}\b/g, '$1ID'],
  [/(\/plans\/[\w-]+)-\w+-\w+\.md/g, '$1-NAME.md'],
  [/(duration_ms: ?)\d+/g, '$1TIME'],
  [/(This session: ).* \[[0-9a-f]{6}\]/g, '$1NAME'],
  // Codex's ids of commands and their output, its names for subagents, and its clocks.
  [/(Chunk ID: |session ID |<command_sessions>\D+)\w+/g, '$1ID'],
  [/("nickname":"|^ +- ID: )[A-Z]\w+/gm, '$1NAME'],
  [/(Wall time: )[\d.]+/g, '$1TIME'],
  // Gemini's ids of tool calls.
  [/_\d{13}_\d+/g, '_ID'],
  // opencode's ids.
  [/\b(ses|prt|tool)_[0-9a-f]{12}\w{14}/g, '$1_ID'],
  [/\b01[0-9A-Z]{24}\b/g, 'ID'],
  // Qwen's ids of background commands, and its speed.
  [/(TPS: ).*/g, '$1SPEED'],
  [/\b(bg|run_shell_command)_[0-9a-f]{8,}/g, '$1_ID'],
  [/(nonce-|nonce="|nonce', ')[\w-]{22}/g, '$1ID'],
  [/<pid>\d+/g, '<pid>PID'],
  [/\b(pid:?|PGID:|PID:?) \d+/g, '$1 PID'],
];

/** Fields that hold nothing but an id or a time. */
const VOLATILE =
  /^(\w*[dD]urationMs|apiTimeMs|pid|timestamp|startedAt|updatedAt|messageId|toolCallId|sessionId|runId|\w+_unix_ms|harnessSectionHash|backgroundTaskId)$/;

/**
 * Whether these are there is chance. Qwen counts errors for its whole process, and reports them to whichever session
 * speaks next. Claude and Codex look at the repository in the background, and send what they have so far.
 */
const CHANCE = /^(apiErrors|apiRetries|git_state|workspaces)$/;

const known = new Map<string, string[]>();

/** Each request to the model repeats most of the last, so the work is remembered. */
function lines(text: string): string[] {
  const found = known.get(text) ?? REPLACEMENTS.reduce((so, [from, to]) => so.replace(from, to), text).split('\n');
  known.set(text, found);
  return found;
}

/** One `path = line` for each line of each value, in order. Positions in arrays are left out of the path. */
export function flatten(path: string, value: unknown): string[] {
  if (value === undefined) return [];
  if (path.endsWith('.x-codex-turn-metadata')) return flatten(`${path}.json`, JSON.parse(String(value)));
  if (Array.isArray(value)) return value.flatMap((item) => flatten(path, item));
  if (typeof value !== 'object' || value === null)
    return lines(String(value)).map((line) => `${lines(path)[0]} = ${line}`);
  return Object.entries(value)
    .filter(([key]) => !CHANCE.test(key))
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([key, field]) => flatten(`${path}.${key}`, VOLATILE.test(key) && field ? 'ANY' : field));
}
