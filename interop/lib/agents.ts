// What points each real agent at the mock model, with dummy keys and no telemetry or updates.
// None of it makes an agent ask before it writes: that is left to acpd.

export const AGENTS = ['qwen', 'gemini', 'claude', 'codex', 'opencode'] as const;
export type AgentName = (typeof AGENTS)[number];

export interface AgentSetup {
  /** Its command, and the file under `node_modules` that this stands for. */
  program: string;
  executable: string;
  /** What makes that command speak ACP. */
  args: string[];
  /** By path under HOME; an object is written as JSON. */
  files: Record<string, string | object>;
  env: Record<string, string>;
}

const enabled = (...names: string[]) => Object.fromEntries(names.map((name) => [name, '1']));
const quiet = { privacy: { usageStatisticsEnabled: false }, telemetry: { enabled: false } };

export const SETUPS: Record<AgentName, (model: string) => AgentSetup> = {
  qwen: (model) => ({
    program: 'qwen',
    executable: '.bin/qwen',
    args: ['--acp'],
    files: {
      '.qwen/settings.json': {
        ...quiet,
        general: { enableAutoUpdate: false },
        security: { auth: { selectedType: 'openai' } },
        model: { name: 'mock-a' },
        modelProviders: {
          openai: ['mock-a', 'mock-b'].map((id) => ({ id, envKey: 'OPENAI_API_KEY', baseUrl: `${model}/v1` })),
        },
        ui: { enableFollowupSuggestions: false },
        memory: { enableManagedAutoMemory: false, enableManagedAutoDream: false },
      },
    },
    env: {
      OPENAI_API_KEY: 'dummy',
      OPENAI_BASE_URL: `${model}/v1`,
      QWEN_USAGE_STATISTICS_ENABLED: 'false',
      QWEN_TELEMETRY_ENABLED: 'false',
      QWEN_CODE_DISABLE_PRECONNECT: '1',
    },
  }),

  gemini: (model) => ({
    program: 'gemini',
    executable: '.bin/gemini',
    args: ['--acp'],
    files: {
      '.gemini/settings.json': {
        ...quiet,
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        security: { auth: { selectedType: 'gemini-api-key' } },
        model: { name: 'gemini-2.5-pro' },
      },
    },
    env: {
      GEMINI_API_KEY: 'dummy',
      GOOGLE_GEMINI_BASE_URL: model,
      GEMINI_TELEMETRY_ENABLED: 'false',
      GEMINI_CLI_TRUST_WORKSPACE: 'true',
      GEMINI_FORCE_FILE_STORAGE: 'true',
    },
  }),

  claude: (model) => ({
    program: 'claude-agent-acp',
    executable: '.bin/claude-agent-acp',
    args: [],
    files: {},
    env: {
      ANTHROPIC_API_KEY: 'dummy',
      ANTHROPIC_BASE_URL: model,
      ...enabled('DISABLE_TELEMETRY', 'DISABLE_ERROR_REPORTING', 'DISABLE_AUTOUPDATER', 'DISABLE_GROWTHBOOK'),
      ...enabled('CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC', 'CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL'),
    },
  }),

  codex: (model) => ({
    program: 'codex-acp',
    executable: '.bin/codex-acp',
    args: [],
    files: {
      // A model name that it does not know adds a warning to every reply.
      '.codex/config.toml': `model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
cli_auth_credentials_store = "file"
analytics = { enabled = false }
feedback = { enabled = false }
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[model_providers.mock]
name = "mock"
base_url = "${model}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"

[features]
api_key_model_discovery = false
model_catalog_lookup = false
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
`,
    },
    env: { MOCK_API_KEY: 'dummy', NO_BROWSER: '1' },
  }),

  opencode: (model) => ({
    program: 'opencode',
    // Its package's own command needs an install script to have run.
    executable: `opencode-${process.platform}-${process.arch}/bin/opencode`,
    args: ['acp'],
    files: {
      '.config/opencode/opencode.json': {
        autoupdate: false,
        share: 'disabled',
        model: 'mock/mock-a',
        enabled_providers: ['mock'],
        provider: {
          mock: {
            npm: '@ai-sdk/openai-compatible',
            options: { baseURL: `${model}/v1`, apiKey: 'dummy' },
            models: { 'mock-a': {}, 'mock-b': {} },
          },
        },
      },
      // It installs its plugin package in the background unless that looks done.
      '.config/opencode/node_modules/.keep': '',
      '.config/opencode/package-lock.json': { packages: { '': { dependencies: { '@opencode-ai/plugin': '*' } } } },
    },
    env: {
      npm_config_offline: 'true',
      ...enabled('OPENCODE_DISABLE_AUTOUPDATE', 'OPENCODE_DISABLE_MODELS_FETCH'),
      ...enabled('OPENCODE_DISABLE_LSP_DOWNLOAD', 'OPENCODE_DISABLE_DEFAULT_PLUGINS'),
    },
  }),
};
