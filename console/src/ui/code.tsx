import { signal } from '@preact/signals';
import { useMemo, useState } from 'preact/hooks';
import type * as Highlighter from '../highlight.ts';
import { complain } from '../state/toast.ts';
import { IconButton } from './icon.tsx';
import { sanitised } from './sanitise.tsx';

/** Highlighting takes time that grows faster than the code. */
const HIGHLIGHT_CHARS = 20_000;
const COPIED_MS = 1500;

const highlighter = signal<typeof Highlighter | undefined>(undefined);
let loading: Promise<unknown> | undefined;

function loadHighlighter(): void {
  const url = new URL('highlight.js', import.meta.url).href;
  loading ??= import(url).then(
    (loaded: typeof Highlighter) => (highlighter.value = loaded),
    () => (loading = undefined),
  );
}

/** HTML, or nothing until the highlighter has come. A component that calls it is drawn again then. */
export function highlighted(code: string, language: string): string | undefined {
  loadHighlighter();
  return highlighter.value?.highlight(code, language);
}

async function copy(text: string): Promise<void> {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // Plain HTTP has no clipboard API.
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const copied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  if (!copied) throw new Error('This browser does not let the page copy.');
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState(false);
  const onClick = (): void =>
    void copy(text).then(() => {
      setCopied(true);
      return setTimeout(() => setCopied(false), COPIED_MS);
    }, complain);
  return (
    <IconButton class="copy" icon={copied ? 'check' : 'copy'} label={copied ? 'Copied' : label} onClick={onClick} />
  );
}

export function Code({ code, language }: { code: string; language: string }) {
  const wanted = language !== '' && code.length <= HIGHLIGHT_CHARS;
  if (wanted) loadHighlighter();
  const loaded = wanted ? highlighter.value : undefined;
  const shown = useMemo(() => {
    const html = loaded?.highlight(code, language);
    return html ? sanitised(html) : code;
  }, [code, language, loaded]);
  return (
    <div class="code">
      <div class="code-bar">
        <span>{language}</span>
        <CopyButton text={code} label="Copy code" />
      </div>
      <pre tabindex={0}>
        <code>{shown}</code>
      </pre>
    </div>
  );
}
