// Comments on lines of a session's changes. They are kept until they go to the agent, as one message.
import { keep, kept } from './kept.ts';

export interface Place {
  path: string;
  number: number;
  /** The line as the patch has it, with its sign. */
  line: string;
}

export type Comment = Place & { text: string };

const QUOTED_CHARS = 200;

export const commentsIn = (sessionKey: string): Comment[] => kept<Comment[]>(`comments:${sessionKey}`) ?? [];

export const isAt = (one: Place, other: Place): boolean =>
  one.path === other.path && one.number === other.number && one.line === other.line;

export const placeAt = (path: string, number: number, line: string): Place => ({
  path,
  number,
  line: line.slice(0, QUOTED_CHARS),
});

/** An empty text removes the comment. */
export function setComment(sessionKey: string, place: Place, text: string): void {
  const others = commentsIn(sessionKey).filter((comment) => !isAt(comment, place));
  const all = text ? [...others, { ...place, text }] : others;
  keep(`comments:${sessionKey}`, all.length > 0 ? all : undefined);
}

/** Gives the message, and forgets the comments. */
export function takeComments(sessionKey: string): string {
  const comments = commentsIn(sessionKey).toSorted((a, b) => a.path.localeCompare(b.path) || a.number - b.number);
  keep(`comments:${sessionKey}`, undefined);
  const parts = comments.map(
    ({ path, number, line, text }) =>
      `${path}, ${line.startsWith('-') ? 'removed line' : 'line'} ${number}:\n> ${line.slice(1)}\n${text}`,
  );
  return ['Comments on your changes:', ...parts].join('\n\n');
}
