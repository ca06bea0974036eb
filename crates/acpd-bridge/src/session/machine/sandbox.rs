//! The hosts that a confined session may reach, and the answers that an unattended one gets.

use super::state::Change;
use super::{Effect, Machine};
use crate::catalog::AuditKind;
use crate::permission::Ballot;
use crate::{Action, Caller, Error, Result, SandboxSettings};
use acpd_process::sandbox::{Host, Refusal};
use acpd_wire::{Json, Question, answer_of_kind};
use serde_json::json;

/// Further hosts are refused without a word, until some are allowed.
const MAX_REFUSED: usize = 64;
const MAX_ALLOWED: usize = 256;
/// A decision names this as its rule.
pub(super) const UNATTENDED: &str = "unattended";

impl Machine {
    pub fn is_confined(&self) -> bool {
        self.state.identity.is_confined || self.settings.sandbox.enabled
    }

    /// The hosts that it may reach besides those that every confined session may.
    pub fn allowed_hosts(&self) -> Vec<Host> {
        let registries = self.state.identity.is_unattended.then(|| SandboxSettings::hosts("@registries").ok());
        self.state.allowed_hosts.iter().cloned().chain(registries.into_iter().flatten().flatten()).collect()
    }

    pub(super) fn hosts_refused(&mut self, refusals: &[Refusal]) {
        let allowed = self.allowed_hosts();
        for Refusal { host, name } in refusals {
            let is_known = self.state.refused_hosts.contains(host) || allowed.iter().any(|it| it.covers(host));
            let is_idle = self.live.hello.known.is_some_and(|known| known.does_without(host));
            if is_known || is_idle || self.state.refused_hosts.len() >= MAX_REFUSED || self.has_ended() {
                continue;
            }
            self.record(Change::HostRefused(host.clone()));
            let what = name
                .as_ref()
                .map_or(host.to_string(), |name| format!("{name}, which is at the private address {host}"));
            let id = &self.state.identity.id;
            let message =
                format!("The sandbox refused a connection to {what}. To allow it: acpd allow-network {id} {host}");
            self.warn("network_refused", &message);
        }
    }

    pub(super) fn allow_hosts(&mut self, caller: &Caller, text: &str) -> Result<()> {
        if !self.is_confined() {
            return Err(Error::Invalid("The session is not confined, so it can reach every host".into()));
        }
        if self.settings.sandbox.enabled {
            caller.check(Action::WidenSandbox)?;
        }
        let mut hosts = SandboxSettings::hosts(text).map_err(Error::Invalid)?;
        hosts.retain(|host| !self.state.allowed_hosts.contains(host));
        if self.state.allowed_hosts.len() + hosts.len() > MAX_ALLOWED {
            return Err(Error::Invalid(format!("A session has at most {MAX_ALLOWED} hosts of its own; use *.DOMAIN")));
        }
        if !hosts.is_empty() {
            self.record(Change::HostsAllowed(hosts.clone()));
            self.audit(AuditKind::Session, Some(caller), json!({"action": "allow_network", "host": text}));
            self.warn("network_allowed", &format!("The sandbox now allows {text}, by the word of {}.", caller.label()));
            self.effects.push(Effect::AllowHosts(hosts));
        }
        Ok(())
    }

    /// What acpd answers by itself to a request that no rule has claimed. It never grants more than the one use.
    pub(super) fn unattended_answer(&self, ballot: &Ballot) -> Option<Json> {
        let select = |kind| answer_of_kind(&ballot.params, kind).map(Json::from);
        let is_form = self.live.hello.known.is_some_and(|known| known.asks_with_permission(&ballot.params));
        self.state.identity.is_unattended.then(|| match ballot.question {
            Question::Elicitation => json!({"action": "decline"}).into(),
            Question::Permission => {
                let allowed = select("allow_once").filter(|_| !is_form);
                allowed.or_else(|| select("reject_once")).unwrap_or_else(|| ballot.question.cancelled())
            }
        })
    }
}
