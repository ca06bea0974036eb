//! What a client said that it can do, and what acpd tells it in return.

use acpd_bridge::agent::Hello;
use acpd_bridge::{Event, with_boolean_options};
use acpd_wire::meta::{self, InitializeMeta};
use acpd_wire::plain::{OUTPUT_KEYS, Understood};
use acpd_wire::{Json, Object, method};

/// The update kinds that have no plain form. A client gets each only if it has the capability at that path.
const GATED_UPDATES: &[(&str, &str)] =
    &[("prompt_suggestions_update", "/session/promptSuggestions"), ("cursor_update", "/session/cursors")];

const OTHER_CAPABILITIES: [&str; 6] = [
    "/fs/readTextFile",
    "/fs/writeTextFile",
    "/terminal",
    "/elicitation/form",
    "/elicitation/url",
    "/session/configOptions/boolean",
];

/// What acpd does itself for any agent.
const OWN_SESSION_CAPABILITIES: [&str; 8] = ["fork", "list", "resume", "close", "delete", "title", "archive", "status"];

pub(super) struct Capabilities {
    /// Those of [`GATED_UPDATES`] and [`OTHER_CAPABILITIES`] that it has. The rest, of any size, is not kept.
    declared: Vec<&'static str>,
    withheld: Vec<&'static str>,
    pub understood: Understood,
    /// It wants the echo of its own prompts too.
    pub echo_prompts: bool,
    /// It has no use for the `_meta` of a command list, which can be half a megabyte.
    lean_commands: bool,
    /// Qwen's SDK starts to wait for a response only once it has handled the 202, and drops one that came first.
    /// It also takes a response as the body of its `POST`.
    pub answers_in_post: bool,
    /// Neovim's CodeCompanion drops all that comes outside its own prompt, and takes all within for the reply.
    pub hears_only_in_prompt: bool,
}

impl Capabilities {
    /// Reads `initialize`. A version 2 client has no files or terminals, and always takes plans and boolean
    /// options.
    pub fn of(params: &Object) -> Self {
        let from_v2 = |capabilities: &Json| {
            let always = Json::from(serde_json::json!({"plan": {}, "session": {"configOptions": {"boolean": {}}}}));
            always.fields().with("elicitation", capabilities.fields().raw("elicitation"))
        };
        let declared = params.get("clientCapabilities").or_else(|| params.raw("capabilities").map(from_v2));
        let (declared, paths) =
            (declared.unwrap_or_default(), GATED_UPDATES.iter().map(|(_, path)| *path).chain(OTHER_CAPABILITIES));
        let wishes: InitializeMeta = meta::read(params).unwrap_or_default();
        let name = params.child("clientInfo").string("name").unwrap_or_default();
        let mut capabilities = Capabilities {
            declared: paths.filter(|path| is_set(&declared, path)).collect(),
            withheld: Vec::new(),
            understood: Understood {
                plans: is_set(&declared, "/plan"),
                notices: is_set(&declared, "/session/notices"),
                compaction: is_set(&declared, "/session/compaction"),
                subagents: is_set(&declared, "/subagents"),
                output_key: OUTPUT_KEYS.into_iter().find(|key| is_set(&declared.child("_meta"), key)),
            },
            echo_prompts: wishes.echo_prompts == Some(true),
            lean_commands: wishes.lean_commands == Some(true),
            answers_in_post: name == "qwen-code-sdk",
            hears_only_in_prompt: name == "CodeCompanion.nvim",
        };
        capabilities.withheld =
            GATED_UPDATES.iter().filter(|(_, path)| !capabilities.has(path)).map(|(kind, _)| *kind).collect();
        capabilities
    }

    fn has(&self, path: &str) -> bool {
        self.declared.contains(&path)
    }

    #[inline]
    pub fn takes_update(&self, kind: &str) -> bool {
        !self.withheld.contains(&kind)
    }

    /// The update as this client wants it, if that is not as it was logged.
    #[inline]
    pub fn adapt_update(&self, kind: &str, event: &Event) -> Option<Json> {
        match kind {
            "available_commands_update" if self.lean_commands => {
                let mut fields = event.fields();
                fields.remove("_meta").map(|_| fields.into())
            }
            "config_option_update" => self.boolean_options(event.data),
            _ => None,
        }
    }

    /// A result with its `configOptions` as this client wants them.
    pub fn with_options(&self, result: Json) -> Json {
        self.boolean_options(result.text()).unwrap_or(result)
    }

    fn boolean_options(&self, json: &str) -> Option<Json> {
        self.has("/session/configOptions/boolean").then(|| with_boolean_options(json))?
    }

    pub fn takes_subagents(&self) -> bool {
        self.understood.subagents
    }

    pub fn takes_request(&self, method: &str, params: &Object) -> bool {
        match method {
            method::REQUEST_PERMISSION => true,
            method::READ_TEXT_FILE => self.has("/fs/readTextFile"),
            method::WRITE_TEXT_FILE => self.has("/fs/writeTextFile"),
            method::ELICIT => self.has(&format!("/elicitation/{}", params.string("mode").as_deref().unwrap_or("form"))),
            other => other.starts_with("terminal/") && self.has("/terminal"),
        }
    }
}

/// `path` is a JSON pointer.
fn is_set(fields: &Object, path: &str) -> bool {
    let path = path.trim_start_matches('/');
    match path.split_once('/') {
        Some((key, rest)) => is_set(&fields.child(key), rest),
        None => fields.raw(path).is_some_and(|value| value.text() != "false"),
    }
}

/// The agent's `initialize` result, with what acpd adds and without what cannot work from afar.
pub(super) fn offer(hello: Option<&Hello>) -> Object {
    let mut result = hello.map(|hello| hello.result.clone()).unwrap_or_default().with("protocolVersion", 1);
    let mut capabilities = result.child("agentCapabilities").with("loadSession", true);
    for name in OWN_SESSION_CAPABILITIES {
        capabilities.set_path(&["sessionCapabilities", name], Json::empty());
    }
    capabilities.remove("providers");
    if capabilities.child("mcpCapabilities").raw("acp").is_some() {
        capabilities.set_path(&["mcpCapabilities", "acp"], false);
    }
    let mut methods: Vec<Object> = result.get("authMethods").unwrap_or_default();
    methods.retain(|method| method.string("type").as_deref() != Some("terminal"));
    result.set("authMethods", methods);
    result.with("agentCapabilities", capabilities)
}
