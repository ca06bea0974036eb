// The differences from `qwen serve` that are meant. docs/from-qwen-serve.md has a row under each name, with the reason.

/** The name, then patterns for the step and for the fact. */
export const DIFFERENCES: [string, RegExp, RegExp][] = [
  ['Further fields', /./, /^\+\+ /],
  ['Default model', /^providers$/, /^[-+] body\.current\.modelId = "mock-[ab]\(openai\)"$/],
  ['Unknown route', /^(no such route|manage badly)$/, /^. content-type /],
  ['Tags', /^capabilities$/, /^- body.features|^\+ body.features\[\] = "acp_http"/],
  ['Tags', /^capabilities$/, /^- body.*(PollInterval|Workspaces|UploadBytes|workflowsEnabled|supportedLanguages)/],
  ["Qwen's bookkeeping", /./, /^- \S+\.(hasRunningBackgroundTasks|activeWork(Reporting|StaleMs)|runtimeEpoch) /],
  ["Qwen's bookkeeping", /./, /^- \S+\.(recordingDegraded|configurationKey|promptCancelled\.\w+) /],
  ["Qwen's bookkeeping", /^(load closed|shell: events)$/, /^- (body.state|user_shell_result.data)._meta /],
  ['Mode, model and title', /^model: events$/, /^- (order = model_switched settings_changed$|settings_changed\.)/],
  ['Mode, model and title', /^model: events$/, /^\+ order = model_switched config_option_update$/],
  ['Mode, model and title', /^mode: events$/, /^- order = approval_mode_changed$/],
  ['Mode, model and title', /^mode: events$/, /^\+ order = approval_mode_changed current_mode_update config_option_/],
  ['A late vote', /^vote late: events$/, /^- permission_already_resolved.promptId /],
  ['Session limit', /^session limit$/, /^. body.scope /],
  ['Unknown MCP server', /^manage unknown$/, /^. (status|body.code) /],
  ['Environment', /^env$/, /^- body.cells\[\].kind = "(memory|sandbox)"/],
  ['Preflight', /^preflight$/, /^- body.cells\[\].(kind = "(node_version|ripgrep|npm)"|detail|error|status = "error")/],
  ['Transcript', /^transcript: events$/, /^. (order |tool_call)/],
  ['Export', /^export json$/, /^. body.(metadata.|messages\[\].toolCall.(kind|timestamp) )/],
  ['Listing', /^list closed$/, /^- entry.titleSource /],
  ['Load', /^load (open|closed)$/, /^\+ body.promptTerminals\[\].stopReason = "cancelled"/],
  ['A killed agent', /^after the kill$/, /^. died /],
  ['Worktree', /^worktree$/, /^- body.worktreeState /],
  ['File errors', /^\//, /^- body.hint /],
];
