// acpd's plugin for opencode. It does what no setting can: each of opencode's agents keeps its denials, a subagent's
// question reaches the client, and an "always allow" holds for one session.
import { homedir } from 'node:os';
import { join, relative } from 'node:path';

/** The tools that must ask, each with a pattern that names it. A pattern is a new key, so its rules come last. */
const ASKING = { edit: 'edi?', bash: 'bas?' };

/** What opencode's own agents may edit. Any rule in the configuration beats these, acpd's too. */
function builtInRules(worktree) {
  const plans = join(process.env.XDG_DATA_HOME || join(homedir(), '.local/share'), 'opencode/plans/*.md');
  return {
    plan: { edit: { '*': 'deny', '.opencode/plans/*.md': 'allow', [relative(worktree, plans)]: 'allow' } },
    explore: { edit: 'deny' },
  };
}

/** In a pattern, `*` is any text and `?` any character. A command's pattern also covers it without arguments. */
function matches(pattern, text) {
  const source = pattern
    .replace(/[.+^${}()|[\]\\]/g, '\\$&')
    .replaceAll('*', '.*')
    .replaceAll('?', '.');
  return new RegExp(`^${source.replace(/ \.\*$/, '( .*)?')}$`, 's').test(text);
}

/** A bare action stands for `{"*": action}`. */
const entries = (rules) => Object.entries(typeof rules === 'string' ? { '*': rules } : (rules ?? {}));

/** The rules of `layers` for one tool, asking wherever they would allow. The last rule that matches wins. */
function asking(tool, layers) {
  const rules = new Map([['*', 'ask']]);
  for (const [name, patterns] of layers.flatMap(entries)) {
    for (const [pattern, action] of matches(name, tool) ? entries(patterns) : []) {
      rules.delete(pattern);
      rules.set(pattern, action === 'deny' ? 'deny' : 'ask');
    }
  }
  return Object.fromEntries(rules);
}

/** Replaces the coarse rules in acpd's variables, if there are any, with exact ones for each agent. */
function refineRules(config, builtIn) {
  const coarse = [...Object.values(ASKING), 'tas?'];
  if (!coarse.every((key) => config.permission?.[key])) return;
  for (const key of coarse) delete config.permission[key];
  delete config.agent?.plan?.permission?.[ASKING.edit];
  const rulesFor = (...layers) =>
    Object.fromEntries(Object.entries(ASKING).map(([tool, key]) => [key, asking(tool, layers)]));
  config.agent = { plan: {}, explore: {}, ...config.agent };
  for (const [name, agent] of Object.entries(config.agent)) {
    agent.permission = { ...agent.permission, ...rulesFor(builtIn[name], config.permission, agent.permission) };
  }
  Object.assign(config.permission, rulesFor(config.permission));
}

export const acpd = async ({ client, worktree }) => {
  const parents = new Map();
  const rootOf = (id) => (parents.has(id) ? rootOf(parents.get(id)) : id);
  /** What "always" would allow, by open request, and what it has allowed. */
  const offers = new Map();
  const grants = [];

  // This changes the request in place, and must do so before it first awaits: opencode's ACP side reads it next.
  async function asked(request) {
    const { id, permission, patterns, sessionID } = request;
    const session = rootOf(sessionID);
    const covers = (text) => (grant) =>
      grant.session === session && grant.permission === permission && matches(grant.pattern, text);
    if (patterns.every((text) => grants.some(covers(text)))) {
      // The ACP side passes over a session that it does not know.
      request.sessionID = `${sessionID}-allowed`;
      await client.postSessionIdPermissionsPermissionId({
        path: { id: sessionID, permissionID: id },
        body: { response: 'once' },
      });
      return;
    }
    // It would pass over a subagent's request too, which would then wait for ever.
    request.sessionID = session;
    // opencode itself would remember an "always" for every session.
    offers.set(
      id,
      request.always.map((pattern) => ({ session, permission, pattern })),
    );
    request.always = [];
  }

  function replied({ requestID, reply }) {
    if (reply === 'always') grants.push(...(offers.get(requestID) ?? []));
    offers.delete(requestID);
  }

  function sessionChanged({ info }) {
    if (info?.parentID) parents.set(info.id, info.parentID);
    // These were only for the installations that opencode waits for, each time that it loads its plugins.
    for (const name of process.env.OPENCODE_ACPD_UNSET?.split(' ') ?? []) delete process.env[name];
  }

  return {
    config: async (config) => refineRules(config, builtInRules(worktree)),
    async event({ event: { type, properties } }) {
      if (type === 'permission.asked') await asked(properties);
      else if (type === 'permission.replied') replied(properties);
      else if (type.startsWith('session.')) sessionChanged(properties);
    },
  };
};
