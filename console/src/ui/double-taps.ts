// A tap may close a dialog or change the dock's height, and so bring a request's buttons under the finger.
import { STEADY_MS } from './hooks.ts';

const SAME_PLACE_PX = 24;

/** Keeps the second tap of two from giving an answer that the first was not on. */
export function guardAnswers(): void {
  let last: MouseEvent | undefined;
  const onClick = (tap: MouseEvent): void => {
    // A click that comes from the keyboard has no place.
    if (tap.detail === 0) return;
    const isSecond =
      last &&
      tap.timeStamp - last.timeStamp < STEADY_MS &&
      Math.hypot(tap.clientX - last.clientX, tap.clientY - last.clientY) < SAME_PLACE_PX;
    const answer = (tap.target as Element).closest('.request-foot button');
    if (isSecond && answer && !answer.contains(last?.target as Node)) {
      tap.preventDefault();
      tap.stopPropagation();
    } else last = tap;
  };
  addEventListener('click', onClick, { capture: true });
}
