// What the mock model says. The last user line that is one of these commands picks the reply:
//
//   pong               "pong"
//   say JSON           that string
//   stream N           N chunks: "1 ", "2 ", ...
//   hold N             N chunks, then N more once the test calls `release`
//   slow [N]           N chunks (300), one every 100 ms
//   explain            a few paragraphs of Markdown with escapes and non-ASCII text, a word to a chunk
//   recall             "recall N", where N counts the earlier commands in the request
//   write NAME         calls the agent's tool for writing files, then says "done: RESULT"
//   read NAME          the same with its tool for reading
//   edit NAME OLD NEW  the same with its tool for replacing text (qwen only)
//   run COMMAND        the same with its shell
//   call TOOL JSON     the same with any tool, on offer or not; for Codex, TOOL may be NAMESPACE/NAME
//   fail [STATUS]      that HTTP status (400)
//   flake STATUS       that status the first time that a request is sent, then "recovered"
//   heavy              "heavy", with a count of tokens that is worth a compaction
//
// Anything else gets "ok", and so does a request that offers no tools, such as one for a summary.
import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';

export const WRITTEN = 'written by the mock model\n';
const EXPLANATION = `## Why the total is wrong

The cart is summed twice: once in \`price("€")\`, and again at the till.

\`\`\`rust
let total = sum(&items);\t// see C:\\project\\src
\`\`\`

Voilà la cause. 合計が二回 計算されています。 Все тесты проходят ✅
`;
const COMMAND =
  /^(?:pong|explain|recall|heavy|(?:stream|hold|flake) \d+|(?:slow|fail)(?: \d+)?|(?:write|read) \S+|(?:edit|run|call|say) .+)$/;

export interface Conversation {
  tools: string[];
  history: { user?: string; result?: string }[];
  /** What an agent asks for beside its turns, whenever it likes. It costs no tokens, so that counts are steady. */
  chore?: 'title' | 'suggestion';
}

export interface ToolCall {
  id: string;
  name: string;
  args: object;
}

export type Tokens = [input: number, output: number];

export interface Reply {
  chunks?: string[];
  pace?: 'slow' | 'hold';
  call?: ToolCall;
  status?: number;
  /** The status is for the first attempt only. */
  flaky?: boolean;
  tokens?: Tokens;
}

export const newId = (prefix: string): string => prefix + randomUUID().replaceAll('-', '').slice(0, 20);
export const count = (n: number): string[] => Array.from({ length: n }, (_, i) => `${i + 1} `);

function useTool(verb: string, words: string[], tools: string[], cwd?: string): Reply {
  const command = words.join(' ');
  const path = cwd ? resolve(cwd, words[0]) : words[0];
  const patch = `*** Begin Patch\n*** Add File: ${path}\n+${WRITTEN}*** End Patch`;
  const argumentsByTool: Record<string, Record<string, object>> = {
    write: {
      write_file: { file_path: path, content: WRITTEN },
      Write: { file_path: path, content: WRITTEN },
      write: { filePath: path, content: WRITTEN },
      exec_command: { cmd: `apply_patch <<'EOF'\n${patch}\nEOF` },
    },
    read: {
      read_file: { file_path: path },
      Read: { file_path: path },
      read: { filePath: path },
      exec_command: { cmd: `cat ${path}` },
    },
    edit: { edit: { file_path: path, old_string: words[1], new_string: words[2] } },
    run: {
      run_shell_command: { command, is_background: false },
      Bash: { command },
      bash: { command, description: 'mock command' },
      exec_command: { cmd: command },
    },
  };
  const found = Object.entries(argumentsByTool[verb]).find(([tool]) => tools.includes(tool));
  if (!found) return { chunks: [`no ${verb} tool on offer`] };
  return { call: { id: newId('call_'), name: found[0], args: found[1] } };
}

export function decide({ history, tools, chore }: Conversation, cwd?: string, signature?: RegExp): Reply {
  if (chore && signature) return { chunks: [chore === 'title' ? '{"title":"A mock title"}' : 'done'], tokens: [0, 0] };
  const commands: string[] = [];
  let result: string | undefined;
  for (const item of history) {
    const found = (item.user ?? '')
      .split('\n')
      .map((line) => line.trim())
      .filter((line, index, lines) => COMMAND.test(line) && (signature?.test(lines[index + 1]) ?? true));
    commands.push(...found);
    result = found.length ? undefined : (item.result ?? result);
  }
  const last = commands.at(-1);
  // Qwen judges a compaction by the tokens that the request for a summary took in.
  if (last === 'heavy') return { chunks: ['heavy'], tokens: [50_000, 5] };
  if (!last || !tools.length) return { chunks: ['ok'] };
  // A signed conversation is compared with another, and a cut may fall inside an id.
  if (result !== undefined) return { chunks: [signature ? 'done' : `done: ${result.slice(0, 200)}`] };

  const [verb, ...words] = last.split(' ');
  switch (verb) {
    case 'pong':
      return { chunks: ['pong'] };
    case 'say':
      return { chunks: [JSON.parse(words.join(' '))] };
    case 'explain':
      return { chunks: EXPLANATION.split(/(?<=\s)(?=\S)/) };
    case 'recall':
      return { chunks: [`recall ${commands.length - 1}`] };
    case 'stream':
      return { chunks: count(Number(words[0])) };
    case 'hold':
      return { chunks: count(2 * Number(words[0])), pace: 'hold' };
    case 'slow':
      return { chunks: count(Number(words[0] ?? 300)), pace: 'slow' };
    case 'call':
      return { call: { id: newId('call_'), name: words[0], args: JSON.parse(words.slice(1).join(' ')) } };
    case 'flake':
      return { chunks: ['recovered'], status: Number(words[0]), flaky: true };
    case 'fail':
      return { status: Number(words[0] ?? 400) };
    default:
      return useTool(verb, words, tools, cwd);
  }
}
