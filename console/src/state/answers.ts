// The usual answers to a request, which its card and the message box share.
import type { PermissionOption } from '../api/acp.ts';
import type { OpenRequest } from '../api/wire.ts';
import { mayOperate } from './account.ts';

export function usualOption({ params }: OpenRequest, verb: 'allow' | 'reject'): PermissionOption | undefined {
  const ofKind = (wanted: string) => params.options?.find(({ kind }) => kind === wanted);
  return ofKind(`${verb}_once`) ?? ofKind(`${verb}_always`);
}

/** The vote that a message can go with, if this person may cast it. */
export function rejectionOf(request: OpenRequest): object | undefined {
  if (!request.voting?.mayVote || !mayOperate()) return undefined;
  if (request.kind === 'elicitation') return { action: 'decline' };
  const optionId = usualOption(request, 'reject')?.optionId;
  return optionId === undefined ? undefined : { outcome: { outcome: 'selected', optionId } };
}
