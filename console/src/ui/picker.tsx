import { useState } from 'preact/hooks';
import type { Conversation } from '../state/conversation.ts';
import type { Setting } from '../state/settings.ts';
import { complain } from '../state/toast.ts';

/** Changes one of a session's settings, and goes back if the daemon or the agent refuses. */
export function Picker({ conversation, setting }: { conversation: Conversation; setting: Setting }) {
  const [wanted, want] = useState<string>();
  const { current, values, label } = setting;
  const choose = (value: string): void => {
    want(value);
    void conversation
      .command(...setting.request(value))
      .catch(complain)
      .finally(() => want(undefined));
  };
  return (
    <select
      aria-label={label}
      title={label}
      value={wanted ?? current}
      onChange={(event) => choose(event.currentTarget.value)}
    >
      {!values.some(({ value }) => value === current) && <option value={current}>{current}</option>}
      {values.map(({ value, name }) => (
        <option value={value}>{name}</option>
      ))}
    </select>
  );
}
