import type { ComponentChildren } from 'preact';
import { useErrorBoundary, useState } from 'preact/hooks';
import type { Block } from '../api/acp.ts';
import { Icon } from './icon.tsx';
import { PlainText } from './markdown.tsx';

/** Keeps one malformed message from taking the page with it. */
export function Guarded({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary();
  return error ? <p class="note warning">The agent sent something that cannot be shown.</p> : <>{children}</>;
}

interface FoldProps {
  class: string;
  summary: ComponentChildren;
  /** How it stands until the reader opens or closes it. */
  open?: boolean;
  /** Called only while it is open. */
  children(): ComponentChildren;
}

export function Fold({ class: look, summary, open: usually = false, children }: FoldProps) {
  const [chosen, choose] = useState<boolean>();
  const open = chosen ?? usually;
  return (
    <div class={`fold ${look}`}>
      <button type="button" class="fold-head" aria-expanded={open} onClick={() => choose(!open)}>
        {summary}
        <Icon name="next" />
      </button>
      {open && <div class="fold-body">{children()}</div>}
    </div>
  );
}

export function Content({ block }: { block: Block }) {
  switch (block.type) {
    case 'text':
      return <PlainText text={block.text} />;
    case 'image':
      return <img class="picture" alt="Attachment" src={`data:${block.mimeType};base64,${block.data}`} />;
    case 'audio':
      return <audio controls src={`data:${block.mimeType};base64,${block.data}`} />;
    case 'resource_link':
      return (
        <div class="file-chip" title={block.uri}>
          <Icon name="file" /> {block.name}
        </div>
      );
    case 'resource':
      return (
        <Fold class="resource" summary={<span class="fold-title">{block.resource.uri}</span>}>
          {() => <PlainText text={block.resource.text ?? 'Binary content'} />}
        </Fold>
      );
    default:
      return null;
  }
}
