//! The usual handling of every request but a prompt.

use crate::agent::Session;
use crate::chunks::monotonic_ns;
use crate::config::merge;
use crate::steps::Script;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;

const OPTIONAL: [&str; 6] = ["load", "resume", "close", "list", "fork", "delete"];

/// A result, or an error's code and message.
pub(crate) type Outcome = Result<Value, (i64, String)>;

impl Script {
    pub async fn usual(&mut self) -> Outcome {
        let (agent, method, params) = (self.agent.clone(), self.method().to_owned(), self.request["params"].clone());
        if let Some(result) = agent.config.results.get(&method) {
            return Ok(result.clone());
        }
        let unknown = Err((-32601, format!("Method not found: {method}")));
        if method.strip_prefix("session/").is_some_and(|name| OPTIONAL.contains(&name) && !self.can(name)) {
            return unknown;
        }
        match method.as_str() {
            "initialize" => Ok(self.initialize()),
            "session/new" | "session/fork" => {
                let source = params["sessionId"].as_str().map(|source| self.stored(source)).unwrap_or_default();
                self.remember(&json!({"sessionId": self.session, "cwd": params["cwd"]}));
                source.iter().skip(1).for_each(|entry| self.remember(entry));
                let mut result = self.open(params);
                result["sessionId"] = json!(self.session);
                Ok(result)
            }
            "session/load" | "session/resume" => {
                let stored = self.stored(&self.session);
                if agent.store.is_some() && stored.len() <= usize::from(agent.config.forget_unprompted) {
                    return Err(self.not_found());
                }
                if agent.config.replay_on.contains(&method) {
                    self.replay(&stored).await;
                }
                Ok(self.open(params))
            }
            "session/close" | "session/delete" => {
                agent.sessions.lock().remove(&self.session);
                if let Some(store) = agent.store.as_ref().filter(|_| method == "session/delete") {
                    store.delete(&self.session);
                }
                Ok(json!({}))
            }
            "session/list" => {
                let sessions = agent.store.iter().flat_map(|store| store.sessions());
                let here = sessions.filter(|entries| params["cwd"].is_null() || params["cwd"] == entries[0]["cwd"]);
                let describe = |entries: Vec<Value>| {
                    let title = entries.get(1).map(|first| &first["user"]);
                    json!({"sessionId": entries[0]["sessionId"], "cwd": entries[0]["cwd"], "title": title})
                };
                Ok(json!({"sessions": here.map(describe).collect::<Value>()}))
            }
            "session/set_mode" => self.choose("mode", &params["modeId"], &agent.config.modes),
            "session/set_model" => self.choose("model", &params["modelId"], &agent.config.models),
            "session/set_config_option" => {
                let option = agent.config.config_options.iter().find(|option| option["id"] == params["configId"]);
                let Some(id) = option.and_then(|option| option["id"].as_str()) else {
                    return Err((-32602, format!("Unknown option: {}", params["configId"])));
                };
                self.set(id, &params["value"])?;
                Ok(json!({"configOptions": self.config_options()}))
            }
            "_session/steering" if agent.config.steering => {
                if !agent.in_turn.lock().contains(&self.session) {
                    return Ok(json!({"outcome": "promptRequired", "reason": "noRunningTurn"}));
                }
                let text = params["prompt"][0]["text"].as_str().unwrap_or_default();
                self.remember(&json!({"steered": text}));
                self.reply(Ok(json!({"outcome": "injected"}))).await;
                self.say(&format!("steered {text}")).await;
                Ok(Value::Null)
            }
            "qwen/control/session/close" => Ok(json!({"closed": true})),
            _ => unknown,
        }
    }

    pub fn mint_session_id(&self) -> String {
        let number = self.agent.sessions_made.fetch_add(1, SeqCst) + 1;
        let (pid, now) = (self.agent.host.pid(), monotonic_ns() & 0xffff_ffff_ffff);
        match &self.agent.config.session_id {
            Some(pattern) => pattern.replace("$N", &number.to_string()),
            None => format!("{:08x}-{:04x}-4000-8000-{pid:012x}", now as u32, number & 0xffff),
        }
    }

    pub fn not_found(&self) -> (i64, String) {
        (-32002, format!("Session not found: {}", self.session))
    }

    pub fn stored(&self, session: &str) -> Vec<Value> {
        self.agent.store.as_ref().map(|store| store.session(session)).unwrap_or_default()
    }

    pub fn remember(&self, entry: &Value) {
        if let Some(store) = &self.agent.store {
            store.remember(&self.session, entry);
        }
    }

    pub fn set(&self, id: &str, value: &Value) -> Outcome {
        let mut sessions = self.agent.sessions.lock();
        sessions.get_mut(&self.session).ok_or_else(|| self.not_found())?.choices.insert(id.into(), value.clone());
        Ok(json!({}))
    }

    pub fn live(&self) -> Session {
        self.agent.sessions.lock().get(&self.session).cloned().unwrap_or_default()
    }

    pub fn state(&self) -> Value {
        let (config, options) = (&self.agent.config, self.config_options());
        let options =
            options.iter().filter_map(|option| Some((option["id"].as_str()?, option["currentValue"].clone())));
        let options: Value = options.collect();
        json!({
            "pid": self.agent.host.pid(),
            "sessionId": self.session,
            "mode": self.current("mode", &config.modes).unwrap_or_else(|| options["mode"].clone()),
            "model": self.current("model", &config.models).unwrap_or_else(|| options["model"].clone()),
            "options": options,
            "setup": self.live().setup,
            "prompt": self.request["params"]["prompt"],
        })
    }

    fn can(&self, name: &str) -> bool {
        self.agent.config.can.iter().any(|offered| offered == name)
    }

    fn initialize(&self) -> Value {
        let offered = OPTIONAL[1..].iter().filter(|name| self.can(name)).map(|name| (*name, json!({})));
        let mut result = json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "script-agent", "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {"loadSession": self.can("load"), "sessionCapabilities": offered.collect::<Value>()},
            "authMethods": [],
            // `qwen serve` starts no child without this. There are no tools here to guard.
            "_meta": {"qwen-code/external-tool-guard-ready": "required-v1"},
        });
        if self.agent.config.steering {
            result["_meta"]["steering"] = json!({"supported": true});
        }
        merge(&mut result, &self.agent.config.initialize);
        result
    }

    /// Makes the session live, with every choice at its default, and describes it.
    fn open(&self, setup: Value) -> Value {
        self.agent.sessions.lock().insert(self.session.clone(), Session { setup, ..Session::default() });
        let (config, mut result) = (&self.agent.config, json!({}));
        let named = |key: &str, ids: &[String]| ids.iter().map(|id| json!({key: id, "name": id})).collect::<Value>();
        if let Some(mode) = config.modes.first() {
            result["modes"] = json!({"currentModeId": mode, "availableModes": named("id", &config.modes)});
        }
        if let Some(model) = config.models.first() {
            result["models"] = json!({"currentModelId": model, "availableModels": named("modelId", &config.models)});
        }
        if !config.config_options.is_empty() {
            result["configOptions"] = json!(config.config_options);
        }
        result
    }

    async fn replay(&mut self, stored: &[Value]) {
        for entry in stored {
            for (speaker, kind) in [("user", "user_message_chunk"), ("agent", "agent_message_chunk")] {
                if let Some(text) = entry.get(speaker) {
                    self.update(json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})).await;
                }
            }
        }
    }

    fn choose(&self, id: &str, value: &Value, offered: &[String]) -> Outcome {
        match offered {
            [] => Err((-32601, format!("Method not found: {}", self.method()))),
            _ if offered.iter().any(|choice| value == choice) => self.set(id, value),
            _ => Err((-32602, format!("Unknown {id}: {value}"))),
        }
    }

    fn current(&self, id: &str, offered: &[String]) -> Option<Value> {
        self.live().choices.remove(id).or_else(|| offered.first().map(|first| json!(first)))
    }

    fn config_options(&self) -> Vec<Value> {
        let (choices, mut options) = (self.live().choices, self.agent.config.config_options.clone());
        for option in &mut options {
            if let Some(choice) = option["id"].as_str().and_then(|id| choices.get(id)) {
                option["currentValue"] = choice.clone();
            }
        }
        options
    }
}
