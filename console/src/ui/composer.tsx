// The message box, with its draft, images and slash commands.
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Block, Command } from '../api/acp.ts';
import type { SessionDetails } from '../api/wire.ts';
import { browserStorage } from '../api/storage.ts';
import type { Conversation } from '../state/conversation.ts';
import { post } from '../state/outbox.ts';
import { isPrimary, settingsOf } from '../state/settings.ts';
import { complain } from '../state/toast.ts';
import { Content } from './content.tsx';
import { Icon, IconButton } from './icon.tsx';
import { type Image, readImage, takesImages } from './images.ts';
import { Picker } from './picker.tsx';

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

/** State that is also kept in the browser, as far as there is room. */
function useDraft<T extends { length: number }>(key: string, empty: T) {
  const [value, setValue] = useState(() => browserStorage.read<T>(key) ?? empty);
  useLayoutEffect(() => {
    if (value.length === 0 || !browserStorage.write(key, value)) browserStorage.write(key, undefined);
  }, [key, value]);
  return [value, setValue] as const;
}

export function Composer({ conversation, view }: { conversation: Conversation; view: SessionDetails }) {
  const [text, setText] = useDraft<string>(`draft:${conversation.id}`, '');
  const [images, setImages] = useDraft<Image[]>(`draft-images:${conversation.id}`, []);
  const [active, setActive] = useState<number | undefined>(0);
  const box = useRef<HTMLTextAreaElement>(null);
  const files = useRef<HTMLInputElement>(null);
  const { agent, cwd, pendingPrompts, openRequests } = view.session;
  const commands = active === undefined ? [] : matching(conversation.commands.value, text);
  const empty = text.trim() === '' && images.length === 0;

  // On a phone, focus would raise the keyboard over what one came to read.
  useEffect(() => void (matchMedia('(pointer: fine)').matches && box.current?.focus()), []);
  useLayoutEffect(() => {
    box.current?.style.setProperty('height', 'auto');
    box.current?.style.setProperty('height', `${box.current.scrollHeight}px`);
  }, [text]);
  useEffect(() => void document.querySelector(`#command-${active}`)?.scrollIntoView({ block: 'nearest' }), [active]);

  const send = (): void => {
    if (empty) return;
    const words: Block[] = text.trim() ? [{ type: 'text', text: text.trim() }] : [];
    post(view, [...images, ...words]);
    conversation.follow(true);
    setText('');
    setImages([]);
  };
  const complete = ({ name }: Command): void => {
    setText(`/${name} `);
    box.current?.focus();
  };
  const attach = async (list: FileList | null | undefined): Promise<void> => {
    const read = await Promise.all(Array.from(list ?? [], readImage));
    if (read.length > 0 && !(await takesImages(agent, cwd))) throw new Error(`${agent} does not take images.`);
    setImages((earlier) => [...earlier, ...read]);
  };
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
    else if (key === 'Enter') send();
    else return;
    event.preventDefault();
  };

  return (
    <div class="composer">
      {commands.length > 0 && (
        <div class="commands" id="commands" role="listbox" aria-label="Commands" tabindex={0}>
          {commands.map((command, n) => (
            <div id={`command-${n}`} role="option" aria-selected={n === active} onClick={() => complete(command)}>
              <strong>/{command.name}</strong> <span>{command.description}</span>
            </div>
          ))}
        </div>
      )}
      {images.length > 0 && (
        <div class="attachments">
          {images.map((image) => (
            <div>
              <Content block={image} />
              <IconButton
                icon="close"
                label="Remove image"
                onClick={() => setImages(images.filter((it) => it !== image))}
              />
            </div>
          ))}
        </div>
      )}
      <textarea
        ref={box}
        rows={1}
        value={text}
        aria-label="Message"
        aria-autocomplete="list"
        aria-controls={commands.length > 0 ? 'commands' : undefined}
        aria-activedescendant={commands.length > 0 ? `command-${active}` : undefined}
        placeholder={pendingPrompts > 0 ? 'Queue another message' : `Message ${agent}`}
        enterkeyhint="send"
        onInput={(event) => {
          setText(event.currentTarget.value);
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
        {pendingPrompts + openRequests > 0 && (
          <IconButton
            class="stop"
            icon="stop"
            label="Stop"
            onClick={() => void conversation.command('_acpd/session/cancel').catch(complain)}
          />
        )}
        <button type="button" class="icon-button send" aria-label="Send" title="Send" disabled={empty} onClick={send}>
          <Icon name="send" />
        </button>
      </div>
    </div>
  );
}
