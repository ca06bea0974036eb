import MarkdownIt from 'markdown-it';
import { useMemo } from 'preact/hooks';
import { Code } from './code.tsx';
import { isWebLink, NEW_TAB } from './format.ts';
import { type Replacer, sanitised } from './sanitise.tsx';

const INLINE_IMAGE = /^data:image\/(?:png|jpeg|gif|webp);base64,/;
const SLICE = /[^]{1,8000}[^\n]{0,2000}\n?/gu;

// HTML in a message stays text.
const markdown = MarkdownIt({ html: false, linkify: true, breaks: true });
// File names such as `main.rs` look like hosts.
markdown.linkify.set({ fuzzyLink: false });
// The Content-Security-Policy allows no `style` attribute.
markdown.core.ruler.push('align', ({ tokens }) => {
  for (const token of tokens) {
    const style = token.attrGet('style');
    if (style) token.attrs = [['align', String(style).replace('text-align:', '')]];
  }
});

// An item of a list that begins with `[ ]` or `[x]` is a task.
markdown.core.ruler.push('tasks', ({ tokens, Token }) => {
  for (const [n, { children }] of tokens.entries()) {
    const first = tokens[n - 2]?.type === 'list_item_open' ? children?.[0] : undefined;
    const mark = first?.type === 'text' && /^\[([ xX])\] /.exec(first.content);
    if (!first || !mark) continue;
    first.content = first.content.slice(mark[0].length);
    const content = `<span class="${mark[1] === ' ' ? 'to-do' : 'done'}"></span>`;
    children?.unshift(Object.assign(new Token('html_inline', '', 0), { content }));
  }
});

const replace: Replacer = (element, children) => {
  switch (element.localName) {
    case 'pre': {
      const language = element.firstElementChild?.className.replace('language-', '') ?? '';
      return <Code code={element.textContent.replace(/\n$/, '')} language={language} />;
    }
    case 'a': {
      const href = element.getAttribute('href') ?? '';
      if (!isWebLink(href)) return <span title={href}>{children}</span>;
      return (
        <a href={href} title={href} {...NEW_TAB}>
          {children}
        </a>
      );
    }
    case 'img': {
      // Fetching an image would tell its host whatever the agent put in the address.
      const source = element.getAttribute('src') ?? '';
      const label = `Image: ${element.getAttribute('alt') || source}`;
      if (INLINE_IMAGE.test(source)) return undefined;
      if (!isWebLink(source) || element.closest('a')) return label;
      return (
        <a href={source} title={source} {...NEW_TAB}>
          {label}
        </a>
      );
    }
    case 'span': {
      const done = element.className === 'done';
      return <input type="checkbox" class="task" disabled checked={done} aria-label={done ? 'Done' : 'To do'} />;
    }
    case 'table':
      return (
        <div class="table" tabindex={0}>
          <table>{children}</table>
        </div>
      );
    default:
      return undefined;
  }
};

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{sanitised(markdown.render(text), replace)}</div>, [text]);
}

/** Text of any length. The browser lays out only the slices that are in view. */
export function PlainText({ text }: { text: string }) {
  const slices = text.match(SLICE) ?? [];
  if (slices.length <= 1) return <div class="plain">{text}</div>;
  return (
    <div class="plain">
      {slices.map((slice) => (
        <div class="slice">{slice}</div>
      ))}
    </div>
  );
}
