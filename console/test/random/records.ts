// Three accounts of a session: the daemon's history, the agent's journal, and the screen.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from '@playwright/test';
import type { Entry, HistoryPage } from '../../src/api/protocol.ts';
import type { Acpd } from '../support/acpd.ts';

/** Markdown decides where the spaces and lines of a text go. */
const squeezed = (text: string): string => text.replaceAll(/\s+/g, '');

/** Cuts long rows up, so that a failure shows where they differ. */
export const inLines = (rows: string[]): string[] => rows.flatMap((row) => row.match(/.{1,120}/g) ?? []);

export interface History {
  /** In the order in which the daemon took them. */
  admitted: string[];
  ran: string[];
  /** Those of `ran` that joined a turn. */
  steered: string[];
  removed: string[];
  stopped: number;
  asked: number;
  allowed: number;
  /** What the screen should show, as `KIND TEXT`. */
  rows: string[];
}

async function entriesOf(acpd: Acpd, sessionId: string): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (let until; until !== 0;) {
    const page: HistoryPage = await acpd.call('_acpd/session/history', { sessionId, until, limit: 1000 });
    entries.unshift(...page.entries);
    until = page.after;
  }
  return entries;
}

/** It shares no code with the console's own fold. */
export async function historyOf(acpd: Acpd, sessionId: string): Promise<History> {
  const history: History = {
    admitted: [],
    ran: [],
    steered: [],
    removed: [],
    stopped: 0,
    asked: 0,
    allowed: 0,
    rows: [],
  };
  const { rows } = history;
  const [texts, removed] = [new Map<string | undefined, string>(), new Set<string>()];
  for (const { kind, data, extra } of await entriesOf(acpd, sessionId)) {
    if (kind === 'pending_prompt_added') texts.set(data.promptId, data.text);
    if (kind === 'pending_prompt_completed' && data.state === 'removed') removed.add(data.promptId);
    if (kind === 'permission_request') history.asked++;
    if (kind === 'permission_resolved' && 'optionId' in data.outcome) {
      history.allowed += Number(data.outcome.optionId === 'allow');
      rows.push(`note ${data.outcome.optionId}`);
    }
    if (kind === 'mid_turn_message_injected') history.steered.push(...data.messages);
    if (kind === 'session_warning') rows.push(`note ${data.message.toLowerCase()}`);
    if ((kind === 'turn_error' || kind === 'turn_complete') && history.steered.includes(texts.get(data.promptId) ?? ''))
      continue;
    if (kind === 'turn_error') rows.push(`failure ${squeezed(data.message)}`);
    if (kind === 'turn_complete' && data.stopReason === 'cancelled' && !removed.has(data.promptId)) {
      history.stopped++;
      rows.push('note stopped');
    }
    if (kind !== 'session_update') continue;
    if (data.sessionUpdate === 'tool_call') rows.push(`tool ${squeezed(data.title ?? '')}`);
    if (data.sessionUpdate === 'user_message_chunk' && data.content.type === 'text') {
      texts.set(extra?._meta?.acpd?.promptId, data.content.text);
      history.ran.push(data.content.text);
      rows.push(`prompt ${squeezed(data.content.text)}`);
    }
    if (data.sessionUpdate === 'agent_message_chunk' && data.content.type === 'text') {
      // A message goes on past the note that a steer was queued.
      const end = rows.findLastIndex((row) => !row.endsWith('so it runs next.'));
      if (rows[end]?.startsWith('message ')) rows[end] += squeezed(data.content.text);
      else rows.push(`message ${squeezed(data.content.text)}`);
    }
  }
  return { ...history, admitted: [...texts.values()], removed: [...removed].map((id) => texts.get(id) ?? '') };
}

interface Received {
  method?: string;
  params?: { sessionId?: string; prompt?: { text: string }[] };
  result?: { outcome?: { optionId?: string } };
}

/** All that the agent has read. */
export function journalOf(acpd: Acpd): Received[] {
  const lines = readFileSync(join(acpd.daemon.sandbox.root, 'agent/journal'), 'utf8').split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line.slice(line.indexOf(' '))));
}

/** Reads what is there, and scrolls on as a reader would: up while there are earlier pages, and then to the end. */
export async function screenOf(page: Page): Promise<{ rows: string[]; removed: string[] }> {
  const found = await page.getByRole('log').evaluate((log) => {
    log.scrollTo(0, log.querySelector('.earlier') ? 0 : log.scrollHeight);
    return [...log.querySelectorAll('.row, .earlier')].map((row) => ({
      kind: /row-(\w+)/.exec(row.className)?.[1] ?? row.className,
      text: (row.querySelector('.bubble, .fold-title') ?? row).textContent,
    }));
  });
  const gist = (note: string): string => (/^“(\w+)” chosen/.exec(note)?.[1] ?? note).toLowerCase();
  return {
    rows: inLines(
      found
        .filter(({ kind }) => kind !== 'skipped')
        .map(({ kind, text }) => `${kind} ${kind === 'note' ? gist(text) : squeezed(text)}`),
    ),
    removed: found.filter(({ kind }) => kind === 'skipped').map(({ text }) => text),
  };
}
