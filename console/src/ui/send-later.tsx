import { useState } from 'preact/hooks';
import { daemonNow } from '../api/http.ts';
import type { Terms } from '../state/outbox.ts';
import { Dialog } from './dialog.tsx';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const WAITS = { '15 min': 15 * MINUTE_MS, '1 hour': HOUR_MS, '5 hours': 5 * HOUR_MS };

/** The time after a wait, as a field for a local time holds it. */
function after(waitMs: number): string {
  const time = daemonNow() + waitMs;
  return new Date(time - new Date(time).getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);
}

export function SendLater({ onSend, onClose }: { onSend(terms: Terms): void; onClose(): void }) {
  const [time, setTime] = useState(() => after(HOUR_MS));
  const run = async (data: FormData): Promise<void> => {
    const notBefore = new Date(time).getTime();
    if (notBefore <= daemonNow()) throw new Error('That time has passed.');
    onSend({ notBefore, resumeAfterLimit: data.has('resume') || undefined });
  };
  return (
    <Dialog title="Send later" action={{ label: 'Schedule', run }} onClose={onClose}>
      <div class="buttons waits">
        {Object.entries(WAITS).map(([label, waitMs]) => (
          <button type="button" class="button" onClick={() => setTime(after(waitMs))}>
            In {label}
          </button>
        ))}
      </div>
      <label class="field">
        Time
        <input type="datetime-local" required value={time} onInput={(event) => setTime(event.currentTarget.value)} />
      </label>
      <label class="choice">
        <input type="checkbox" name="resume" /> If a usage limit stops this session, carry on after the reset
      </label>
    </Dialog>
  );
}
