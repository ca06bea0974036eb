// The one-line remarks that events leave in a conversation.
import type { EventData, Question, Update } from '../api/protocol.ts';

export interface Note {
  tone: 'quiet' | 'warning' | 'error';
  text: string;
}

const quiet = (text: string | undefined): Note | undefined => (text ? { tone: 'quiet', text } : undefined);

const STOP_REASONS = new Map([
  ['cancelled', 'Stopped'],
  ['max_tokens', 'The reply reached the model’s token limit'],
  ['max_turn_requests', 'The turn reached the agent’s limit of model requests'],
  ['refusal', 'The model refused to go on'],
]);

function decision({ outcome, voterName, rule, reason }: EventData, asked?: Question): string | undefined {
  const by = voterName ? ` by ${voterName}` : rule ? ` by the rule ${rule}` : '';
  if (outcome?.action === 'accept') return `Answered${by}`;
  if (outcome?.action === 'decline') return `Declined${by}`;
  if (outcome?.optionId === undefined) {
    return reason === 'timeout' ? 'Nobody answered in time' : by && `Request cancelled${by}`;
  }
  const label = asked?.options?.find((option) => option.optionId === outcome.optionId)?.name ?? outcome.optionId;
  return `“${label}” chosen${by}`;
}

export function noteOn(kind: string, data: EventData, asked?: Question): Note | undefined {
  switch (kind) {
    case 'permission_resolved':
    case 'elicitation_resolved':
      return quiet(decision(data, asked));
    case 'turn_complete':
      return quiet(STOP_REASONS.get(data.stopReason ?? ''));
    case 'turn_error':
      return { tone: 'error', text: data.message ?? 'The turn failed.' };
    case 'session_warning':
      return { tone: 'warning', text: data.message ?? '' };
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
      return quiet(update.status === 'completed' ? 'The agent summarised its context to make room' : '');
    case 'subagent_update':
      return quiet(update.title ? `Subagent: ${update.title}` : '');
    default:
      return undefined;
  }
}
