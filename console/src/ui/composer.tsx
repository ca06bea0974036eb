// The message box, with its draft, images and slash commands.
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Block, Command } from '../api/acp.ts';
import type { OpenRequest, SessionDetails } from '../api/wire.ts';
import { rejectionOf } from '../state/answers.ts';
import type { Conversation } from '../state/conversation.ts';
import { blockOf, type Part } from '../state/kept.ts';
import type { Terms } from '../state/outbox.ts';
import { isPrimary, settingsOf } from '../state/settings.ts';
import { complain } from '../state/toast.ts';
import { turnOf } from '../state/turns.ts';
import { Content } from './content.tsx';
import { useSteady } from './hooks.ts';
import { Icon, IconButton } from './icon.tsx';
import { type Image, readImage, takesImages } from './images.ts';
import { Picker } from './picker.tsx';
import { SendLater } from './send-later.tsx';
import { Stop } from './stop.tsx';
import { choicesFor, Ways } from './ways.tsx';

const SHOWN_COMMANDS = 50;

function matching(commands: Command[], text: string): Command[] {
  const typed = /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
  if (typed === undefined) return [];
  const place = ({ name }: Command): number => (name === typed ? -0.5 : name.toLowerCase().indexOf(typed));
  return commands
    .filter((command) => place(command) !== -1)
    .toSorted((a, b) => place(a) - place(b))
    .slice(0, SHOWN_COMMANDS);
}

function Attachment({ part }: { part: Part }) {
  const [block, setBlock] = useState<Block>();
  const { stored } = part;
  useEffect(() => {
    if (stored) blockOf(part).then(setBlock, () => setBlock({ type: 'text', text: 'Lost' }));
    // oxlint-disable-next-line react/exhaustive-deps -- The part is read afresh for each render, and `stored` names it.
  }, [stored]);
  const shown = stored ? block : part;
  return shown ? <Content block={shown} /> : <div class="picture" />;
}

export function Composer({ conversation, view }: { conversation: Conversation; view: SessionDetails }) {
  const { draft } = conversation;
  const { text, images, empty } = draft;
  const steady = useSteady(String(images.length));
  // A phone's keyboard has no Shift+Enter.
  const touch = matchMedia('(pointer: coarse)').matches;
  const [active, setActive] = useState<number | undefined>(0);
  const box = useRef<HTMLTextAreaElement>(null);
  const files = useRef<HTMLInputElement>(null);
  const [plansLater, planLater] = useState(false);
  const rejecting = useRef(false);
  const { agent, cwd, host } = view.session;
  const request = conversation.request.value;
  const { choices, chosen } = choicesFor(draft, view, request);
  const invitation = turnOf(view) ? 'Queue, steer or interrupt' : `Message ${agent}`;
  const commands = active === undefined ? [] : matching(conversation.commands.value, text);
  const hint = conversation.commands.value.find(({ name }) => text === `/${name} `)?.input?.hint;

  // On a phone, focus would raise the keyboard over what one came to read.
  useEffect(() => void (matchMedia('(pointer: fine)').matches && box.current?.focus()), []);
  useLayoutEffect(() => {
    box.current?.style.setProperty('height', 'auto');
    box.current?.style.setProperty('height', `${box.current.scrollHeight}px`);
  }, [text]);
  useEffect(() => void document.querySelector(`#command-${active}`)?.scrollIntoView({ block: 'nearest' }), [active]);

  const post = (terms: Terms): void => {
    draft.send(view, terms);
    conversation.follow(true);
  };
  // A vote does not wait in the outbox, so its message stays in the box until the daemon has both.
  const reject = async (asked: OpenRequest): Promise<void> => {
    const vote = { requestId: asked.requestId, ...rejectionOf(asked), _meta: { acpd: { message: text.trim() } } };
    rejecting.current = true;
    await conversation.command('session/permission', vote).finally(() => (rejecting.current = false));
    if (draft.text.startsWith(text)) draft.text = draft.text.slice(text.length);
    draft.choice = undefined;
    conversation.follow(true);
  };
  const send = (): void => {
    if (draft.empty || rejecting.current) return;
    if (chosen.way !== 'reject') post({ delivery: chosen.way, turn: chosen.target });
    else if (request) reject(request).catch(complain);
  };
  const complete = ({ name }: Command): void => {
    draft.text = `/${name} `;
    box.current?.focus();
  };
  const read = async (list: FileList | null): Promise<Image[]> => {
    const found = await Promise.all(Array.from(list ?? [], readImage));
    if (found.length > 0 && !(await takesImages(agent, cwd, host))) throw new Error(`${agent} does not take images.`);
    return found;
  };
  const attach = (list: FileList | null): Promise<void> => draft.attach(read(list));
  const onTransfer = (event: Event, transfer: DataTransfer | null): void => {
    // Text copied from a document often comes with a picture of itself.
    if (!transfer?.files.length || transfer.types.includes('text/plain')) return;
    event.preventDefault();
    attach(transfer.files).catch(complain);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const { key } = event;
    const command = commands[active ?? 0];
    const step = Number(key === 'ArrowDown') - Number(key === 'ArrowUp');
    if (event.isComposing || event.shiftKey) return;
    if (command && step) setActive(((active ?? 0) + step + commands.length) % commands.length);
    else if (command && key === 'Escape') setActive(undefined);
    else if (command && (key === 'Tab' || (key === 'Enter' && text !== `/${command.name}`))) complete(command);
    else if (key === 'Enter' && (!touch || event.ctrlKey || event.metaKey)) send();
    else return;
    event.preventDefault();
  };

  return (
    <div class="composer">
      {commands.length > 0 && (
        <div class="commands" id="commands" role="listbox" aria-label="Commands" tabindex={0}>
          {commands.map((command, n) => (
            <div id={`command-${n}`} role="option" aria-selected={n === active} onClick={() => complete(command)}>
              <strong>/{command.name}</strong> {command.input?.hint && <code>{command.input.hint}</code>}{' '}
              <span>{command.description}</span>
            </div>
          ))}
        </div>
      )}
      <Ways draft={draft} choices={choices} chosen={chosen} />
      {images.length + draft.preparing.value > 0 && (
        <div class="attachments">
          {images.map((image, n) => (
            <div key={image.stored ?? n}>
              <Attachment part={image} />
              <IconButton icon="close" label="Remove image" {...steady(() => draft.removeImage(n))} />
            </div>
          ))}
          {draft.preparing.value > 0 && <Icon name="spinner" label="Preparing an image" />}
        </div>
      )}
      {hint && <p class="hint command-hint">{text + hint}</p>}
      <textarea
        ref={box}
        rows={1}
        value={text}
        aria-label="Message"
        aria-autocomplete="list"
        aria-controls={commands.length > 0 ? 'commands' : undefined}
        aria-activedescendant={commands.length > 0 ? `command-${active}` : undefined}
        placeholder={chosen.way === 'reject' ? 'Say why, or what to do instead' : invitation}
        enterkeyhint={touch ? 'enter' : 'send'}
        onInput={(event) => {
          draft.text = event.currentTarget.value;
          setActive(0);
        }}
        onKeyDown={onKeyDown}
        onPaste={(event) => onTransfer(event, event.clipboardData)}
        onDrop={(event) => onTransfer(event, event.dataTransfer)}
      />
      <div class="composer-bar">
        <input
          ref={files}
          type="file"
          accept="image/*"
          multiple
          hidden
          onChange={({ currentTarget: input }) => {
            attach(input.files).catch(complain);
            input.value = '';
          }}
        />
        <IconButton icon="image" label="Attach an image" onClick={() => files.current?.click()} />
        <div class="pickers">
          {settingsOf(view)
            .filter(isPrimary)
            .map((setting) => (
              <Picker key={setting.id} conversation={conversation} setting={setting} />
            ))}
        </div>
        <IconButton icon="clock" label="Send later" disabled={empty} onClick={() => planLater(true)} />
        <Stop conversation={conversation} view={view} />
        <button type="button" class="icon-button send" aria-label="Send" title="Send" disabled={empty} onClick={send}>
          <Icon name="send" />
        </button>
      </div>
      {plansLater && <SendLater onSend={post} onClose={() => planLater(false)} />}
    </div>
  );
}
