// The session that is on screen: its last page of history, and then its events by cursor.
import { batch, computed, effect, signal, untracked } from '@preact/signals';
import { type Address, keyOf } from '../api/address.ts';
import { daemonNow, Offline, DaemonError } from '../api/http.ts';
import type { Block, Command, Update, Usage } from '../api/acp.ts';
import type { Entry, FrameMeta, HistoryPage, Method, ParamsOf, ResultOf } from '../api/protocol.ts';
import type { BallotId, Notify, SessionDetails } from '../api/wire.ts';
import { type Connection, connectionTo, home } from './connection.ts';
import { Draft } from './draft.ts';
import { discard } from './outbox.ts';
import { itemAt, type Place } from './place.ts';
import { known } from './sessions.ts';
import { complainUnlessOffline, messageOf } from './toast.ts';
import { type Item, Transcript } from './transcript.ts';

const PAGE_ENTRIES = 80;
/** Further behind than this, the last page is quicker to read than all that was missed. */
const CATCH_UP_EVENTS = 2000;
/** As many events within this time are a flood. */
const FLOOD_MS = 5000;
/** How often the last page is read in place of a flood. */
const GLANCE_MS = 250;
/** In rows. Live events that take the transcript past twice this cut it back to this. */
const KEPT_WEIGHT = 150;
/** How far back a failed turn's prompt is looked for. */
const PROMPT_PAGES = 100;
/** So many events are shown after a place that lies far back, and twice as many each time the reader asks for more. */
const EVENTS_AFTER_PLACE = 300;
const FRAME_MS = 30;
const REFRESH_MS = 25;

/** Events that leave the queue, the open requests and the options as they are. */
const MERE_OUTPUT = new Set(['terminal_output', 'user_shell_output', 'agent_notification']);
const REQUESTS = new Map([
  ['session/request_permission', 'permission_request'],
  ['elicitation/create', 'elicitation_request'],
]);

type Occasion = 'reopen' | 'flooded' | 'skipping';

/** The params of an update, an event or a request. */
interface Params extends Partial<Omit<Notify, '_meta'>> {
  update?: Update;
  _meta?: FrameMeta;
}

type InSession<M extends Method> = { [Key in keyof ParamsOf<M> as Exclude<Key, 'sessionId'>]: ParamsOf<M>[Key] };

export class Conversation {
  readonly id: string;
  /** Tells it from the sessions of other hosts too. */
  readonly key: string;
  readonly connection: Connection;
  readonly draft: Draft;

  /** The daemon's account of all but the history, read again whenever an event may have changed it. */
  readonly view = signal<SessionDetails | undefined>(undefined);
  readonly items = signal<readonly Item[] | undefined>(undefined);
  /** How many events lie before the items. */
  readonly earlier = signal(0);
  readonly commands = signal<Command[]>([]);
  readonly usage = signal<Usage | undefined>(undefined);
  readonly pickedRequest = signal<BallotId | undefined>(undefined);
  /** The request whose card is shown: the oldest, unless the reader has picked another. */
  readonly request = computed(() => {
    const requests = this.view.value?.requests ?? [];
    return requests.find(({ requestId }) => requestId === this.pickedRequest.value) ?? requests[0];
  });
  /** Why it cannot be shown. */
  readonly failure = signal('');
  /** Whether the reader is at the end. */
  readonly following = signal(true);
  /** The item that a link has led to. Each visit gives a new object, so that the view moves there again. */
  readonly sought = signal<{ key: number; isMarked: boolean } | undefined>(undefined);
  /** Reads on, if the items stop short of the session's end. */
  readonly readLater = signal<(() => void) | undefined>(undefined);
  /** When the session's last event came, by the daemon's clock. */
  heardAt = daemonNow();

  #transcript = new Transcript(0);
  #cursor?: { epoch: string; eventId: number };
  /** The first frames of an event that was split. They count only once its last has come. */
  #pieces: Entry[] = [];
  #attached = false;
  /** Counts attempts to attach, so that one that has been overtaken stops. */
  #attempt = 0;
  /** The weight that the transcript may reach before it is cut. */
  #allowance = 2 * KEPT_WEIGHT;
  /** What a reader who scrolled back was reading. The screen keeps it, though the transcript has moved on since. */
  #held?: Transcript;
  #paging = false;
  #visits = 0;
  #burst = { began: 0, events: 0 };
  #paintTimer?: number;
  #paintCost = 0;
  #refreshing = false;
  #stale = false;

  constructor(address: Address) {
    this.id = address.sessionId;
    this.key = keyOf(address);
    this.connection = connectionTo(address.host);
    this.draft = new Draft(this.key);
  }

  /** Follows the session until the returned function is called. */
  open(): () => void {
    const hear = (method: string, params: unknown): void => this.#hear(method, params as Params);
    const { listeners, link } = this.connection;
    listeners.add(hear);
    const stopListening = home.listenFor('_acpd/session/deleted', ({ id, host }) => {
      if (keyOf({ sessionId: id, host }) === this.key) this.#fail(new DaemonError('', 'session_not_found'));
    });
    const stopAttaching = effect(() => {
      this.#attached = false;
      if (link.value === 'online') untracked(() => this.attach());
    });
    // A closed session has no stream, so only the list says when someone opens it again.
    const stopWatching = effect(() => {
      const state = known.value?.get(this.key)?.state;
      if (state && state !== 'closed' && this.view.peek()?.session.state === 'closed') untracked(() => this.attach());
    });
    return () => {
      listeners.delete(hear);
      stopListening();
      stopAttaching();
      stopWatching();
      this.#attempt++;
      this.#attached = false;
      this.call('session/close').catch(() => {});
    };
  }

  /** A closed session stays closed, unless the occasion is `reopen`. */
  attach(occasion?: Occasion): void {
    this.#attached = false;
    const attempt = ++this.#attempt;
    this.#attach(occasion, () => attempt !== this.#attempt).catch((error: unknown) => {
      if (attempt === this.#attempt && !(error instanceof Offline)) this.#fail(error);
    });
  }

  call<M extends Method>(method: M, params?: InSession<M>): Promise<ResultOf<M>> {
    return this.connection.call(method, { sessionId: this.id, ...params } as ParamsOf<M>);
  }

  /** A call that changes the view, and resolves once the view shows it. */
  async command<M extends Method>(method: M, params?: InSession<M>): Promise<void> {
    try {
      await this.call(method, params);
    } finally {
      await this.#readView();
    }
  }

  follow(atEnd: boolean): void {
    if (this.following.value === atEnd) return;
    if (atEnd) this.readLater.value = undefined;
    this.following.value = atEnd;
    this.#allowance = this.#transcript.weight + (atEnd ? 1 : 5) * KEPT_WEIGHT;
    if (atEnd && this.#held) this.#paint();
  }

  async readEarlier(): Promise<void> {
    const until = (this.#held ?? this.#transcript).after;
    if (this.#paging || until === 0) return;
    this.#paging = true;
    try {
      const page = await this.#history(until);
      const transcript = this.#held ?? this.#transcript;
      if (transcript.after === until) {
        const earlier = new Transcript(page.after, page.entries);
        if (!this.#held) this.#allowance += earlier.weight;
        transcript.prepend(earlier);
      }
      this.#paint();
    } catch (error) {
      complainUnlessOffline(error);
    } finally {
      this.#paging = false;
    }
  }

  /** Shows a place, however far back it is. What lies between it and the last page is not read. */
  async show(place: Place, isMarked = true, events = EVENTS_AFTER_PLACE): Promise<void> {
    const [visit, until, live] = [++this.#visits, place.eventId + events, this.#transcript];
    const isApart = until < live.after;
    const last = isApart ? await this.#history(until) : undefined;
    const transcript = last ? new Transcript(last.after, last.entries) : live;
    const isRead = (): boolean => {
      const item = itemAt(transcript.shown, place);
      return transcript.after < place.eventId && !!item && item.key !== transcript.items[0]?.key;
    };
    for (let pages = 0; pages < PROMPT_PAGES && transcript.after > 0 && !isRead(); pages++) {
      const page = await this.#history(transcript.after);
      if (visit !== this.#visits) return;
      if (page.until === transcript.after) transcript.prepend(new Transcript(page.after, page.entries));
    }
    if (visit !== this.#visits) return;
    const { shown, after } = transcript;
    const [item, end] = [itemAt(shown, place), shown.findLast(({ lastEvent }) => lastEvent)];
    const next = { kind: end?.kind ?? place.kind, eventId: end?.lastEvent ?? until };
    batch(() => {
      this.follow(false);
      this.#allowance = this.#transcript.weight + 5 * KEPT_WEIGHT;
      this.#held = transcript === this.#transcript ? undefined : transcript;
      this.readLater.value = isApart
        ? () => void this.show(next, false, 2 * events).catch(complainUnlessOffline)
        : undefined;
      this.items.value = shown;
      this.earlier.value = after;
      this.sought.value = item && { key: item.key, isMarked };
    });
  }

  /** All of a prompt, which may lie pages before its turn's end. */
  async readPrompt(promptId: string): Promise<Block[]> {
    const transcript = this.#transcript.copy();
    for (let pages = 0; pages < PROMPT_PAGES; pages++) {
      const prompt = transcript.shown.find((item) => item.kind === 'prompt' && item.promptId === promptId);
      if (prompt?.kind === 'prompt') return prompt.blocks;
      if (transcript.after === 0) break;
      const page = await this.#history(transcript.after);
      transcript.prepend(new Transcript(page.after, page.entries));
    }
    throw new Error('That message was not found in the history.');
  }

  #history(until?: number): Promise<HistoryPage> {
    return this.call('_acpd/session/history', { until, limit: PAGE_ENTRIES });
  }

  async #attach(occasion: Occasion | undefined, overtaken: () => boolean): Promise<void> {
    if (occasion === 'flooded') await this.#outrunFlood(overtaken);
    if (overtaken()) return;
    const likelyPage = this.#cursor && occasion !== 'skipping' ? undefined : this.#history();
    const [view, early] = await Promise.all([this.call('_acpd/session/get'), likelyPage]);
    const stream = occasion === 'reopen' || view.session.state !== 'closed';
    const missed = view.lastEventId - (this.#cursor?.eventId ?? 0);
    const startsOver = view.epoch !== this.#cursor?.epoch || missed > (stream ? CATCH_UP_EVENTS : 0);
    const page = startsOver && (early ?? (await this.#history()));
    if (overtaken()) return;
    batch(() => {
      this.view.value = view;
      this.failure.value = '';
      if (page) this.#startFrom(page);
    });
    if (!stream) return;

    const acpd = { afterEventId: this.#cursor?.eventId, epoch: this.#cursor?.epoch, reopen: occasion === 'reopen' };
    const params = { cwd: view.session.cwd, _meta: { acpd } };
    const result = await this.call('session/resume', params);
    if (overtaken()) return;
    if (result._meta?.acpd?.resyncRequired) return this.#resync();
    this.#attached = true;
    this.#pieces = [];
    this.#burst = { began: performance.now(), events: 0 };
    this.#refresh();
  }

  /** Lets go of the stream, and shows the last page again and again until the session has slowed down. */
  async #outrunFlood(overtaken: () => boolean): Promise<void> {
    await this.call('session/close');
    for (let before = -Infinity; !overtaken();) {
      const [view, page] = await Promise.all([this.call('_acpd/session/get'), this.#history()]);
      if (overtaken() || (page.until - before) / GLANCE_MS < CATCH_UP_EVENTS / FLOOD_MS) return;
      before = page.until;
      batch(() => {
        this.view.value = view;
        this.#startFrom(page, true);
      });
      await new Promise((resolve) => setTimeout(resolve, Math.max(GLANCE_MS, 4 * this.#paintCost)));
    }
  }

  #resync(): void {
    this.#cursor = undefined;
    this.attach();
  }

  #startFrom(page: HistoryPage, hurried = false): void {
    if (this.items.peek()) this.#held ??= this.#transcript;
    this.#transcript = new Transcript(page.after, page.entries);
    if (hurried) this.#transcript.showStartPlain();
    this.heardAt = Math.max(0, ...page.entries.map(({ at = 0 }) => at)) || daemonNow();
    this.#cursor = { epoch: page.epoch, eventId: page.until };
    this.#allowance = this.#transcript.weight + 2 * KEPT_WEIGHT;
    for (const entry of page.entries) this.#notice(entry);
    this.#paint();
  }

  #fail(error: unknown): void {
    const gone = error instanceof DaemonError && error.code === 'session_not_found';
    this.failure.value = gone ? 'This session does not exist, or has been deleted.' : messageOf(error);
  }

  #hear(method: string, params: Params): void {
    const cursor = this.#cursor;
    if (!this.#attached || !cursor || method.startsWith('_acpd/')) return;
    // Another id is a subagent's, unless it is that of a session that this tab is just making.
    const { sessionId = this.id } = params;
    if (sessionId !== this.id && (method === '_qwen/notify' || this.#isSession(sessionId))) return;
    if (params.kind === 'state_resync_required') return this.#resync();

    const id = params._meta?.qwen?.eventId;
    const entry = this.#entryOf(method, params, id ?? cursor.eventId);
    if (id === undefined && params.update?.sessionUpdate.endsWith('_chunk')) return void this.#pieces.push(entry);
    this.#notice(entry);
    if (entry.kind !== 'session_update' && !MERE_OUTPUT.has(entry.kind)) this.#refresh();
    if (id !== undefined && id <= cursor.eventId && !REQUESTS.has(method)) return;

    // Only the first item of an event is a place where the transcript can be cut.
    [...this.#pieces, entry].forEach((piece, n) => this.#transcript.take(piece, n === 0 ? cursor.eventId : undefined));
    this.#pieces = [];
    if (id !== undefined) this.heardAt = daemonNow();
    cursor.eventId = Math.max(cursor.eventId, id ?? 0);
    this.#paintTimer ??= setTimeout(() => this.#paint(), Math.max(FRAME_MS, 4 * this.#paintCost));
    if (++this.#burst.events > CATCH_UP_EVENTS) this.#skipIfFlooded();
  }

  #isSession(sessionId: string): boolean {
    const { sessions, host } = this.connection;
    return sessions.has(sessionId) || !!known.value?.has(keyOf({ sessionId, host }));
  }

  /** Answers wait behind the events before them, so working through a backlog would hide what is asked now. */
  #skipIfFlooded(): void {
    const flooded = performance.now() - this.#burst.began < FLOOD_MS;
    this.#burst = { began: performance.now(), events: 0 };
    const session = known.value?.get(this.key);
    if (!flooded || !session || session.state === 'closed') return;
    if (this.connection.status.value?.policy !== 'consensus') return this.attach('flooded');
    // Only those who read have a vote, so the stream stays. A resume with no cursor moves it to the end, which lets
    // the answers to the calls of `attach` through.
    this.attach('skipping');
    this.call('session/resume', { cwd: session.cwd }).catch(() => {});
  }

  #entryOf(method: string, params: Params, id: number): Entry {
    const { sessionId, update, kind, data, _meta } = params;
    const extra = { sessionId: sessionId === this.id ? undefined : sessionId, _meta };
    if (method === 'session/update' && update) return { id, kind: 'session_update', data: update, extra };
    if (method === '_qwen/notify' && kind) return { id, kind, data: data ?? {} } as Entry;
    const request = { ...params, requestId: _meta?.qwen?.requestId };
    return { id, kind: REQUESTS.get(method) ?? 'agent_notification', data: request } as Entry;
  }

  /** Takes from an entry what belongs outside the transcript. */
  #notice({ kind, data, extra }: Entry): void {
    const receipt = (kind === 'pending_prompt_added' ? data : extra)?._meta?.acpd?.idempotencyKey;
    if (receipt) this.#received(receipt);
    if (kind !== 'session_update' || extra?.sessionId) return;
    const update = data;
    // An agent may give the cost only at the end of a turn.
    if (update.sessionUpdate === 'usage_update') {
      this.usage.value = { ...update, cost: update.cost ?? this.usage.peek()?.cost };
    }
    if (update.sessionUpdate === 'available_commands_update') this.commands.value = update.availableCommands;
    if (/^(user_message|current_mode|config_option|session_info)/.test(update.sessionUpdate)) this.#refresh();
  }

  /** The prompt leaves the outbox as it enters the transcript, so it is never shown twice or not at all. */
  #received(key: string): void {
    queueMicrotask(() => batch(() => discard(key) && this.#paint()));
  }

  async #readView(): Promise<void> {
    const view = await this.call('_acpd/session/get').catch(() => undefined);
    if (view) this.view.value = view;
  }

  /** Reads the view again, one call at a time however many events ask for it. */
  #refresh(): void {
    this.#stale = true;
    if (this.#refreshing) return;
    this.#refreshing = true;
    setTimeout(async () => {
      this.#stale = false;
      await this.#readView();
      this.#refreshing = false;
      if (this.#stale) this.#refresh();
    }, REFRESH_MS);
  }

  #paint(): void {
    clearTimeout(this.#paintTimer);
    this.#paintTimer = undefined;
    const transcript = this.#transcript;
    if (transcript.weight > this.#allowance) {
      this.#held ??= transcript.copy();
      transcript.trim(KEPT_WEIGHT);
      this.#allowance = transcript.weight + KEPT_WEIGHT;
    }
    if (this.following.value) this.#held = undefined;
    // Only an earlier page changes what is held.
    if (this.#held?.after === this.earlier.peek()) return;
    const { shown, after } = this.#held ?? transcript;
    const began = performance.now();
    batch(() => {
      this.items.value = shown;
      this.earlier.value = after;
    });
    // Preact renders in a microtask. Under a flood, painting gets a fifth of the time.
    queueMicrotask(() => (this.#paintCost = performance.now() - began));
  }
}
