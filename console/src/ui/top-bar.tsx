import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { keyOf } from '../api/address.ts';
import { isGuest, openKey } from '../state/account.ts';
import { waiting } from '../state/sessions.ts';
import { Icon } from './icon.tsx';

interface Props {
  title: string;
  subtitle?: ComponentChildren;
  children?: ComponentChildren;
}

export function TopBar({ title, subtitle, children }: Props) {
  const heading = useRef<HTMLHeadingElement>(null);
  const others = waiting.value.some((it) => keyOf(it) !== openKey.value);
  // Takes keyboards and screen readers past the list, which a phone no longer shows.
  useLayoutEffect(() => heading.current?.focus(), []);
  return (
    <div class="top-bar">
      {isGuest() ? (
        <img class="mark" src="icon.svg" alt="" width={24} height={24} />
      ) : (
        <a class="icon-button to-list" href="#" aria-label={others ? 'Sessions, another is waiting' : 'Sessions'}>
          <Icon name="back" />
          {others && <span class="dot waiting" />}
        </a>
      )}
      <div class="top-title">
        <h1 ref={heading} tabindex={-1}>
          {title}
        </h1>
        {subtitle && <p>{subtitle}</p>}
      </div>
      {children}
    </div>
  );
}
