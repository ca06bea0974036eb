//! The method names of ACP v1 that acpd acts on. Any other name passes through.

#![allow(missing_docs, reason = "each constant is its own value")]

pub const INITIALIZE: &str = "initialize";
pub const AUTHENTICATE: &str = "authenticate";
pub const LOGOUT: &str = "logout";
pub const CANCEL_REQUEST: &str = "$/cancel_request";

pub const NEW: &str = "session/new";
pub const LOAD: &str = "session/load";
pub const RESUME: &str = "session/resume";
pub const FORK: &str = "session/fork";
pub const LIST: &str = "session/list";
pub const PROMPT: &str = "session/prompt";
pub const CANCEL: &str = "session/cancel";
pub const CLOSE: &str = "session/close";
pub const DELETE: &str = "session/delete";
pub const SET_MODE: &str = "session/set_mode";
pub const SET_MODEL: &str = "session/set_model";
pub const SET_CONFIG_OPTION: &str = "session/set_config_option";
pub const SET_TITLE: &str = "session/set_title";
pub const ARCHIVE: &str = "session/archive";
pub const UNARCHIVE: &str = "session/unarchive";
pub const STATUS: &str = "session/status";

/// Claude's and Codex's way to add a message to a running turn.
pub const STEER: &str = "_session/steering";

/// The requests that change a session, or make one. acpd must see each of them, so none passes through unread.
pub const SESSION_REQUESTS: [&str; 15] = [
    INITIALIZE,
    NEW,
    LOAD,
    RESUME,
    FORK,
    PROMPT,
    STEER,
    CLOSE,
    DELETE,
    SET_MODE,
    SET_MODEL,
    SET_CONFIG_OPTION,
    SET_TITLE,
    ARCHIVE,
    UNARCHIVE,
];

pub const UPDATE: &str = "session/update";
pub const REQUEST_PERMISSION: &str = "session/request_permission";
pub const ELICIT: &str = "elicitation/create";
pub const ELICITATION_COMPLETE: &str = "elicitation/complete";
pub const READ_TEXT_FILE: &str = "fs/read_text_file";
pub const WRITE_TEXT_FILE: &str = "fs/write_text_file";

/// Carries each logged event that ACP has no message for.
pub const NOTIFY: &str = "_qwen/notify";
