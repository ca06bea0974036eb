// The differences that are meant. A fault has no place here.
import type { AgentName } from '../lib/agents.ts';
import type { ClientName } from './clients.ts';
import type { Way } from './recording.ts';

export interface Rule {
  name: string;
  why: string;
  /** Matches `CHANNEL SIGN PATH = VALUE`, as a failure prints it. */
  line: RegExp;
  /** Where it holds, if not everywhere. It must occur for each of its agents. */
  agents?: AgentName[];
  clients?: ClientName[];
  ways?: Way[];
  scripts?: RegExp;
  /** It depends on timing, and so need not occur. */
  byChance?: boolean;
}

export const DIFFERENCES: Rule[] = [
  {
    name: "acpd's events",
    why: 'Every client is told of turns, votes and settings. A warning is not among these.',
    line: /^shown \+ (_acpd\/session\/created|_qwen\/notify\.(turn_\w+|prompt_cancelled|permission_resolved|elicitation_resolved|approval_mode_changed|model_switched|session_metadata_updated))\./,
  },
  {
    name: "acpd's metadata",
    why: 'Events have ids, requests name their policy, and a replayed prompt says where it came from.',
    line: /^(shown|load) \+ (\S+\._meta\.(acpd|qwen)\.|user_message_chunk\._meta\.(serverTimestamp|source) )/,
  },
  {
    name: 'Files',
    why: 'By default acpd offers no `fs`, so the agent uses the disk itself.',
    agents: ['qwen', 'gemini'],
    clients: ['zed', 'all'],
    line: /^shown - fs\//,
  },
  {
    name: "Qwen's own calls",
    why: 'acpd answers its requests to the host, and announces its changes of mode in the standard form.',
    agents: ['qwen'],
    line: /^shown - (craft\/drainMidTurnQueue|_qwencode\/start_turn|qwen\/notify\/session\/mode-update)\./,
  },
  {
    name: "Qwen's doctor",
    why: 'It waits only briefly for the version of npm, directly too.',
    agents: ['qwen'],
    scripts: /^\/doctor$/,
    byChance: true,
    line: /^shown . agent_message_chunk\.content\.text = +"message": "[\d.]*" *$/,
  },
  {
    name: 'Cursors',
    why: 'The agent is not offered cursors, so a fork starts from the end.',
    agents: ['claude', 'codex'],
    clients: ['all'],
    line: /^shown - cursor_update\./,
  },
  {
    name: 'Prompt suggestions',
    why: 'The agent is not offered them, since every client would pay a model request a turn.',
    agents: ['claude'],
    clients: ['all'],
    line: /^(model - chore = suggestion$|shown - state\.prompt_suggestions_update\.)/,
  },
  {
    name: 'The tool for questions',
    why: 'acpd can put a question to any client, so the model always has this tool.',
    agents: ['claude'],
    clients: ['none'],
    line: /^model (\+ (aside\.)?tool\.AskUserQuestion\.|- \S+\.rules\.deny\.(rule = AskUserQuestion|source = cliArg)$)/,
  },
  {
    name: 'Questions',
    why: 'Directly, a client without forms is never asked. Here it gets a permission request, and the model its answer.',
    agents: ['claude', 'codex'],
    clients: ['none'],
    scripts: /^question$/,
    line: /^(shown \+ session\/request_permission\.|shown . tool_call\.(content|rawOutput|status|_meta\.claudeCode\.toolResponse)\b|model . (user\.content\.(content|is_error)|function_call_output\.output) )/,
  },
  {
    name: "Claude's plan",
    why: 'A written plan is part of the reply, though Claude also has it in a tool call.',
    agents: ['claude'],
    clients: ['none', 'zed'],
    scripts: /^plan$/,
    line: /^shown \+ agent_message_chunk\.(content\.text = (# The plan|1\. Look|2\. Leap)?$|messageId )/,
  },
  {
    name: 'Subagents',
    why: "acpd's tool call for a subagent has other fields than the agent's own, and what the subagent said and did.",
    agents: ['claude', 'codex'],
    clients: ['none', 'zed'],
    scripts: /^(subagent|\/code-review)$/,
    line: /^(shown (\+ tool_call\.|- tool_call\.(_meta\.claudeCode\.tool(Name = Agent|Response\.)|name = Agent|raw(In|Out)put|title = spawnAgent|kind = other)))/,
  },
  {
    name: "Claude's subagents think aloud",
    why: 'acpd takes subagents on behalf of every client, so Claude asks its model for their thoughts.',
    agents: ['claude'],
    scripts: /^(subagent|shared)$/,
    line: /^model . (aside\.)?request\.thinking\.display /,
  },
  {
    name: "Claude's first mode",
    why: 'It may describe its shell before its mode has changed from `auto`, directly too, and then leaves out one line.',
    agents: ['claude'],
    byChance: true,
    line: /^model . tool\.Bash\.description = - IMPORTANT: Avoid using this tool to run /,
  },
  {
    name: "Claude's report of a tool",
    why: 'Its adapter adds this metadata from a hook that runs beside the turn, and now and then it does not come.',
    agents: ['claude'],
    byChance: true,
    line: /^shown . tool_call\._meta\.claudeCode\.toolResponse\./,
  },
  {
    name: 'Compaction',
    why: "acpd's tool call for it has the summary, and not Claude's counts of tokens.",
    agents: ['claude'],
    clients: ['none', 'zed'],
    scripts: /^(compaction|\/compact)$/,
    line: /^shown (\+ tool_call\.content\.|- tool_call\.(_meta\.claudeCode\.toolName = compact$|rawOutput\.))/,
  },
  {
    name: "Claude's command output",
    why: 'It comes once, as content, and with the exit code.',
    agents: ['claude'],
    clients: ['none'],
    scripts: /^(output|subagent|background)$/,
    line: /^shown (\+ tool_call\._meta\.terminal_exit\.|- tool_call\.rawOutput )/,
  },
  {
    name: "Codex's command output",
    why: 'It comes as content, in place of a terminal that the client did not ask for.',
    agents: ['codex'],
    clients: ['none'],
    scripts: /^(output|subagent|background)$/,
    line: /^shown (\+ tool_call\.(content|_meta\.terminal_exit)\.|- tool_call\.(_meta\.terminal_(info|output_delta)\.|rawOutput\.exit_code |content\.(terminalId |type = terminal$)))/,
  },
  {
    name: 'Signing in',
    why: "acpd adds how to sign in on the daemon's machine.",
    agents: ['claude', 'codex'],
    scripts: /^error-401$/,
    line: /^shown (- session\/prompt.error.message = Authentication required$|\+ session\/prompt.error.message = Authentication required\. )/,
  },
  {
    name: 'Retries',
    why: 'Each one is shown as a notice. Directly, the turn only seems slow.',
    agents: ['claude', 'codex'],
    scripts: /^error-/,
    line: /^shown \+ (notice\.|agent_message_chunk\.content\.(_meta\.acpd\.notice\.|type = text$|text = (>.*)?$))/,
  },
  {
    name: 'Notices in a history',
    why: 'ACP replays no notice, so a load has it as a quotation.',
    agents: ['claude', 'codex'],
    clients: ['all'],
    scripts: /^error-/,
    line: /^load (- notice\.|\+ agent_message_chunk\.content\.(_meta\.acpd\.notice\.|type = text$|text = (>.*)?$))/,
  },
  {
    name: "Codex's errors",
    why: 'The turn fails, where directly it ends normally with the error as its reply.',
    agents: ['codex'],
    scripts: /^error-(400|403|429|500)$/,
    line: /^shown (- session\/prompt\.(stopReason|usage|_meta\.quota\.)|\+ session\/prompt\.error\.)/,
  },
  {
    name: "Codex's passing status",
    why: 'A load has only what it last said of the session, and so may lack the status of its thread.',
    agents: ['codex'],
    line: /^load - state\.session_info_update\._meta\.codex\./,
  },
  {
    name: "Codex's title",
    why: 'It asks for one after the first turn, and its process may be gone before the answer.',
    agents: ['codex'],
    byChance: true,
    line: /^(shown - state\.session_info_update\.title = A mock title|model - chore = title)$/,
  },
  {
    name: 'Switches',
    why: "A client without boolean options gets a choice of two, whose values lack the agent's descriptions.",
    agents: ['codex'],
    clients: ['none'],
    line: /^shown - state\.option\.fast-mode\.options\.description /,
  },
  {
    name: "Order of Codex's subagent",
    why: 'It runs beside its parent.',
    agents: ['codex'],
    scripts: /^subagent$/,
    byChance: true,
    line: /^(shown|load) ~ /,
  },
  {
    name: "Codex's finished subagents",
    why: 'A restored Codex no longer lists them for the model.',
    agents: ['codex'],
    ways: ['sleep', 'kill'],
    scripts: /^subagent$/,
    line: /^model - user\.content\.text = +(<\/?subagents>|- ID: NAME)$/,
  },
  {
    name: "Gemini's modes",
    why: 'Its words for a change of mode become that change.',
    agents: ['gemini'],
    scripts: /^(settings|plan|subagent|background)$/,
    line: /^shown - agent_message_chunk\.content\.(text = \[MODE_UPDATE\] \w+|type = text)$/,
  },
  {
    name: 'Killed work',
    why: "The kill takes the agent's whole tree, and its background commands with it.",
    ways: ['kill'],
    scripts: /^background$/,
    line: /^shown \+ script = the background command was killed$/,
  },
  {
    name: 'Running totals',
    why: 'The agent counts tokens, and after a kill its cost, from the start of its process.',
    agents: ['qwen', 'claude'],
    ways: ['sleep', 'kill'],
    line: /^shown . (plan\._meta\.stats|session\/prompt\._meta\.quota\.model_usage|state\.usage_update\.cost)\./,
  },
  {
    name: "Qwen's attachments",
    why: 'It stores none, so acpd sends them again with the next prompt.',
    agents: ['qwen'],
    ways: ['sleep', 'kill'],
    scripts: /^(image|attachment)$/,
    line: /^model (~ |. user\.content\.(type = text|text = (\[These attachments .*|\[The new message follows\.\]|(\[case .*\])?(@untitled:notes)?))$)/,
  },
  {
    name: "Qwen's plan mode",
    why: 'It stores neither the reminders that came with earlier prompts nor an approved plan, which is in a file.',
    agents: ['qwen'],
    ways: ['sleep', 'kill'],
    scripts: /^plan$/,
    line: /^model (- user\.content\.(?!text = (pong|write |call |\[case))|. assistant\.tool_calls\.function\.arguments = \{"plan")/,
  },
  {
    name: "Qwen's failed commands",
    why: 'It stores their names as prompts.',
    agents: ['qwen'],
    ways: ['sleep', 'kill'],
    scripts: /^\//,
    line: /^model \+ user\.content\.(text = \/[\w-]+|type = text)$/,
  },
  {
    name: "Qwen's instructions",
    why: 'What a slash command told the model dies with the process. The session says so.',
    agents: ['qwen'],
    ways: ['kill'],
    scripts: /^\//,
    line: /^(model - (user\.content\.(?!text = (pong|stream 2|recall)$)|tool\.workflow\.)|shown \+ (_qwen\/notify\.session_warning\.|agent_message_chunk\.content\.text = (\[acpd\] The agent no longer has the instructions|$)))/,
  },
  {
    name: "Claude's passing servers",
    why: 'The MCP server that this command starts is not restored, and Claude tells its model so.',
    agents: ['claude'],
    ways: ['sleep', 'kill'],
    scripts: /^\/plugin-authoring$/,
    line: /^model (\+ system\.content\.|- user\.content\.cache_control\.)/,
  },
  {
    name: 'Codex says that it resumed',
    why: "It tells its provider so in a request's metadata, which the model does not read. A refused sign-in is a restore too.",
    agents: ['codex'],
    line: /^model . \S+\.history_initialization = (new|cold_resume)$/,
  },
  {
    name: 'Gemini trims replies',
    why: 'It stores a reply without the space at its end.',
    agents: ['gemini'],
    ways: ['sleep', 'kill'],
    line: /^model . model\.parts\.text = 1 2 ?$/,
  },
  {
    name: 'Gemini knows that a file is new',
    why: 'A client that serves its files must pass a missing one off as empty.',
    agents: ['gemini'],
    clients: ['zed', 'all'],
    line: /^model (- \S+ = Successfully overwrote|\+ \S+ = Successfully created and wrote to new) file: /,
  },
  {
    name: 'opencode asks',
    why: "acpd's rules make it ask before an edit or a command.",
    agents: ['opencode'],
    line: /^shown \+ session\/request_permission\./,
  },
  {
    name: "opencode's refusals",
    why: "They quote its rules, and acpd's are among those.",
    agents: ['opencode'],
    scripts: /^plan$/,
    line: /^(model|shown) . \S+ = The user has specified a rule which prevents you from using this specific tool call/,
  },
];
