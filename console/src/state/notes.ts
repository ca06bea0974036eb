// The one-line remarks that events leave in a conversation.
import type { RequestParams, Update } from '../api/acp.ts';
import type { Entry } from '../api/protocol.ts';
import { type Decision, type FilesRestored, DECISION_WORDS as WORDS } from '../api/wire.ts';

export interface Note {
  tone: 'quiet' | 'warning' | 'error';
  text: string;
}

const quiet = (text: string | undefined): Note | undefined => (text ? { tone: 'quiet', text } : undefined);
const capitalised = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

const STOP_REASONS = new Map([
  ['cancelled', 'Stopped'],
  ['max_tokens', 'The reply reached the model’s token limit'],
  ['max_turn_requests', 'The turn reached the agent’s limit of model requests'],
  ['refusal', 'The model refused to go on'],
]);

/** Its words come from the daemon's own wording of a decision. One that only follows from a turn's end has no note. */
export function noteOnDecision(decision: Decision, asked?: RequestParams): Note | undefined {
  const what = outcomeOf(decision, asked);
  const subject = decision.subject?.replaceAll(/\s+/g, ' ');
  return quiet(what && subject ? `${what}: ${subject}` : what);
}

function outcomeOf({ outcome, optionName, voters, voterName, rule, reason }: Decision, asked?: RequestParams): string {
  const names = voters?.join(', ') ?? voterName;
  const by = names ? ` ${WORDS.byVoter} ${names}` : rule ? ` ${WORDS.byRule} "${rule}"` : '';
  if ('optionId' in outcome) {
    const label = optionName ?? asked?.options?.find((option) => option.optionId === outcome.optionId)?.name;
    return `“${label ?? outcome.optionId}” chosen${by}`;
  }
  const action = 'action' in outcome ? outcome.action : 'cancel';
  if (action === 'accept' || action === 'decline') return capitalised(WORDS[action]) + by;
  return reason === 'timeout' ? capitalised(WORDS.timeout) : by && `Request ${WORDS.cancel}${by}`;
}

export const counted = (count: number, thing: string): string => `${count} ${thing}${count === 1 ? '' : 's'}`;

export function restoredInWords({ redo, turns, fileCount }: FilesRestored): string {
  const which = turns.length > 1 ? `turns ${turns[0]} to ${turns.at(-1)}` : `turn ${turns[0]}`;
  return `${redo ? 'Redid' : 'Undid'} ${which} in ${counted(fileCount, 'file')}`;
}

export function noteOn({ kind, data }: Entry): Note | undefined {
  switch (kind) {
    case 'turn_complete':
      return quiet(STOP_REASONS.get(data.stopReason));
    case 'session_warning':
      return { tone: 'warning', text: data.message };
    case 'model_switch_failed':
      return { tone: 'warning', text: `The model was not changed: ${data.error}` };
    case 'session_died':
      return { tone: 'error', text: `The session ended: ${data.reason}` };
    default:
      return undefined;
  }
}

export function noteOnUpdate(update: Update): Note | undefined {
  switch (update.sessionUpdate) {
    case 'notice': {
      const tone = update.severity === 'error' || update.severity === 'warning' ? update.severity : 'quiet';
      return { tone, text: [update.title, update.description].filter(Boolean).join(': ') };
    }
    case 'compaction_update':
      if (update.error) return { tone: 'warning', text: `The agent could not summarise its context: ${update.error}` };
      return quiet(update.status === 'completed' ? 'The agent summarised its context to make room' : '');
    case 'subagent_update':
      return quiet(update.title ? `Subagent: ${update.title}` : '');
    default:
      return undefined;
  }
}
