// The hits of a search, below the sessions whose titles match.
import { useEffect } from 'preact/hooks';
import type { Hit } from '../api/wire.ts';
import { keyOf } from '../api/address.ts';
import { daemonNow } from '../api/http.ts';
import { followSearch, found, hitLink, isOpen } from '../state/hits.ts';
import { counted } from '../state/notes.ts';
import { listed } from '../state/sessions.ts';
import { age } from './format.ts';
import { HostTag } from './host.tsx';

const KINDS = { title: 'Title', prompt: 'Prompt', reply: 'Reply', tool: 'Tool' };

function HitEntry({ hit }: { hit: Hit }) {
  return (
    <li>
      <a class="entry hit" href={hitLink(hit)} aria-current={isOpen(hit) && 'location'}>
        <span class="hit-snippet" dir="auto">
          {hit.pieces.map((piece, at) => (at % 2 === 1 ? <mark>{piece}</mark> : piece))}
        </span>
        <span class="entry-facts">
          <HostTag host={hit.host} />
          {[KINDS[hit.kind], hit.kind !== 'title' && hit.title, hit.agent].filter(Boolean).join(' · ')}
        </span>
        <span class="entry-age">{age(hit.at, daemonNow())}</span>
      </a>
    </li>
  );
}

export function Hits() {
  useEffect(followSearch, []);
  if (!found.value) return null;
  const { indexing, timedOut, unsearched = [] } = found.value;
  const isListed = (hit: Hit): boolean => listed.value.some((session) => keyOf(session) === keyOf(hit));
  const hits = found.value.hits.filter((hit) => hit.kind !== 'title' || !isListed(hit));
  return (
    <>
      <h2>In conversations</h2>
      {hits.length > 0 ? (
        <ul aria-label="In conversations">
          {hits.map((hit) => (
            <HitEntry hit={hit} />
          ))}
        </ul>
      ) : (
        <p class="hint">No message matches.</p>
      )}
      {indexing > 0 && <p class="hint">Still indexing {counted(indexing, 'session')}, so hits may be missing.</p>}
      {unsearched.map(({ host, reason }) => (
        <p class="hint">
          The host {host} {reason}, so its hits are missing.
        </p>
      ))}
      {timedOut && <p class="hint">The search gave up before the oldest messages. Add a rarer word.</p>}
    </>
  );
}
