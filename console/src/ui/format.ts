import type { Block } from '../api/acp.ts';
import { daemonNow } from '../api/http.ts';

export const baseName = (path: string): string => path.split(/[/\\]/).findLast(Boolean) ?? path;

export const relativeTo = (cwd: string, path: string): string =>
  path.startsWith(`${cwd}/`) ? path.slice(cwd.length + 1) : path;

export const textOf = (blocks: Block[]): string =>
  blocks.map((block) => (block.type === 'text' ? block.text : `[${block.type}]`)).join(' ');

export function age(then: number, now: number): string {
  const minutes = Math.floor((now - then) / 60_000);
  if (minutes < 1) return 'now';
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h`;
  return new Date(then).toLocaleDateString(undefined, { month: 'short', day: 'numeric' });
}

/** A time of day, with its date unless that is today. */
export function clock(time: number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date(daemonNow()).toDateString();
  const day = isToday ? {} : ({ month: 'short', day: 'numeric' } as const);
  return date.toLocaleString(undefined, { ...day, hour: 'numeric', minute: '2-digit' });
}

/** Spells out the characters that could make a command look like another. */
export const revealed = (text: string): string =>
  text.replaceAll(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);

/** What a terminal would leave on screen, without colours: a progress line shows its last state. */
export const withoutEscapes = (output: string): string =>
  output
    // oxlint-disable-next-line no-control-regex
    .replaceAll(/\u001B(?:\[[0-?]*[ -/]*[@-~]|\][^\u0007\u001B]*(?:\u0007|\u001B\\))/g, '')
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');

/** The one test of what may become a link. */
export const isWebLink = (url: string): boolean => /^(?:https?:\/\/|mailto:)/i.test(url);

export const NEW_TAB = { target: '_blank', rel: 'noopener noreferrer' };
