//! The agent's requests. Each gets exactly one answer.

use super::{Alarm, Effect, Link, Machine};
use crate::catalog::AuditKind;
use crate::log::kind;
use crate::permission::rules::Effect as Ruling;
use crate::permission::{Ballot, Deciders, Question, Tally, Voter};
use crate::session::params::size_of_params;
use crate::session::state::{Change, Sender};
use crate::{Action, Caller, Error, Result, ServedBy};
use acpd_wire::answer_of_kind;
use acpd_wire::{Json, Message, Object, RequestId, RpcError, method};
use serde_json::json;

/// Requests for files and terminals that one session may have in flight.
const MAX_CALLS: usize = 256;
/// Open requests are in memory, and in each checkpoint.
const MAX_OPEN_BYTES: usize = 64 * 1024 * 1024;

/// What became of a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// It settled the request.
    Decided,
    /// It counts towards a quorum that has not been reached.
    Pending,
}

impl Machine {
    /// `params` has `sessionId` only if a subagent asks.
    pub(super) fn requested(&mut self, id: RequestId, method: String, params: Object) {
        let served = match method.split_once('/') {
            Some(("fs", _)) => self.settings.fs,
            Some(("terminal", _)) => self.settings.terminal,
            _ => ServedBy::Agent,
        };
        match method.as_str() {
            // Nobody could ever answer it.
            method::REQUEST_PERMISSION
                if params.get::<Vec<Object>>("options").is_none_or(|options| options.is_empty()) =>
            {
                self.respond(
                    id,
                    Err(RpcError::new(RpcError::INVALID_PARAMS, "`options` must be a list of options, and not empty")),
                );
            }
            method::REQUEST_PERMISSION => self.ask(id, Question::Permission, params),
            method::ELICIT => self.ask(id, Question::Elicitation, params),
            _ if served == ServedBy::Agent => self.respond(id, Err(RpcError::method_not_found(&method))),
            _ if self.state.closed || self.state.calls.len() >= MAX_CALLS => {
                let why = format!("The session is closed, or has {MAX_CALLS} requests in flight");
                self.respond(id, Err(RpcError::new(RpcError::OVERLOADED, why)));
            }
            _ => {
                self.record(Change::CallOpened(id.clone()));
                self.effects.push(Effect::Serve { id, method, params: params.into() });
            }
        }
    }

    fn respond(&mut self, id: RequestId, outcome: std::result::Result<Json, RpcError>) {
        self.send(Message::Response { id, outcome });
    }

    /// Answers a request for a file or a terminal. The answer stays out of the log: it may be a whole file.
    pub fn served(&mut self, id: RequestId, outcome: std::result::Result<Json, RpcError>) {
        if self.state.calls.contains(&id) {
            self.record(Change::CallClosed(id.clone()));
            let lost = Message::Response { id: id.clone(), outcome: Err(lost_in_restart()) };
            self.send_or_else(lost.to_string(), Message::Response { id, outcome });
        }
    }

    pub(super) fn withdrawn(&mut self, id: &RequestId) {
        if self.state.calls.contains(id) {
            self.effects.push(Effect::StopServing(id.clone()));
            self.served(id.clone(), Err(RpcError::new(RpcError::CANCELLED, "Request cancelled")));
        }
        self.cancel_requests_because("withdrawn", |ballot| ballot.agent_request == *id);
        self.advance();
    }

    fn ask(&mut self, agent_request: RequestId, question: Question, params: Object) {
        let max = self.settings.max_open_requests;
        let open_bytes: usize = self.state.ballots.iter().map(|ballot| size_of_params(&ballot.params)).sum();
        let full = self.state.ballots.len() >= max || open_bytes > MAX_OPEN_BYTES;
        if full && !self.overflowing {
            let message = format!(
                "The agent has {max} open requests (--max-open-requests-per-session), or {MAX_OPEN_BYTES} bytes of \
                 them; further ones are cancelled."
            );
            self.warn("too_many_requests", &message);
        }
        self.overflowing = full;
        let too_late =
            self.state.closed || self.shutting_down || self.state.turn.as_ref().is_some_and(|turn| turn.cancelling);
        if full || too_late {
            return self.respond(agent_request, Ok(question.cancelled()));
        }
        let id = uuid::Uuid::new_v4().to_string();
        let mut data = params.clone().with("requestId", &id);
        if let Some(subagent) = data.remove("sessionId") {
            data.insert("subagentSessionId", subagent);
        }
        let event = self.emit(
            if question == Question::Permission { kind::PERMISSION_REQUEST } else { kind::QUESTION },
            None,
            data,
        );
        let ballot = Ballot {
            id: id.clone(),
            event,
            agent_request,
            question,
            params,
            prompt: self.state.running().map(|turn| turn.prompt.id.clone()),
            created_ms: self.now.ms,
            deciders: Deciders::new(
                &self.settings,
                crate::permission::Voter::of_sender(&self.state.last_sender),
                self.voters(),
            ),
            votes: Vec::new(),
        };
        let ruled = self.ruling(&ballot);
        self.record(Change::Asked(ballot.into()));
        match ruled {
            Some((answer, rule)) => self.settle(&id, answer, &Sender::default(), json!({"rule": rule})),
            None => self.set_alarm(Alarm::Request(id), self.settings.permission_timeout),
        }
    }

    /// The answer that an operator's rule gives, and that rule. A denial that the agent has no option for cancels.
    fn ruling(&self, ballot: &Ballot) -> Option<(Json, String)> {
        let tool_call = ballot
            .params
            .raw("toolCall")
            .filter(|_| ballot.question == Question::Permission && !self.rules.is_empty())?;
        let verdict = self.rules.judge(tool_call, &self.state.identity.cwd)?;
        let select = |kind| answer_of_kind(&ballot.params, kind).map(Json::from);
        let answer = match verdict.effect {
            Ruling::Allow => select("allow_once")?,
            Ruling::Deny => select("reject_once").unwrap_or_else(|| ballot.question.cancelled()),
            Ruling::Ask => return None,
        };
        Some((answer, verdict.rule))
    }

    /// Everyone here who may vote.
    fn voters(&self) -> Vec<Voter> {
        self.callers().filter(|caller| caller.may(Action::Vote)).filter_map(|caller| Voter::of(&caller)).collect()
    }

    /// `answer` is the result that the agent is to get. One that decides nothing aborts the request, which takes
    /// the right to cancel.
    pub fn vote(&mut self, caller: &Caller, request: &str, answer: Object) -> Result<Counted> {
        let (by, who) = (caller.client.as_deref(), Sender::from(caller));
        let Some(ballot) = self.state.ballots.iter().find(|ballot| ballot.id == request) else {
            let settled = self.state.settled.iter().find(|(id, _)| id == request).map(|(_, outcome)| outcome.clone());
            let outcome = settled.ok_or_else(|| Error::RequestNotFound(request.into()))?;
            self.emit(kind::PERMISSION_ALREADY_RESOLVED, by, json!({"requestId": request, "outcome": outcome}));
            return Err(Error::RequestSettled(request.into()));
        };
        let Some(option) = crate::permission::option_in(ballot.question, &answer)? else {
            if !caller.may(Action::Cancel) {
                return Err(Error::Forbidden { action: Action::Cancel, role: caller.person.role });
            }
            self.settle(request, ballot.question.cancelled(), &who, json!({"reason": "aborted"}));
            self.advance();
            return Ok(Counted::Decided);
        };
        ballot.check_offered(&option)?;
        let tally = ballot.weigh(caller, &option).map_err(|refusal| {
            let mut data = json!(who);
            (data["requestId"], data["reason"]) = (json!(request), json!(refusal.reason()));
            self.emit(kind::PERMISSION_FORBIDDEN, None, data);
            Error::VoteRefused(refusal)
        })?;
        if tally != Tally::Repeats {
            self.audit(AuditKind::Vote, &who, json!({"requestId": request, "optionId": option}));
        }
        self.last_active = self.now.instant;
        match tally {
            Tally::Decides => {
                self.settle(request, answer.into(), &who, json!({}));
                self.advance();
                return Ok(Counted::Decided);
            }
            Tally::Counts(voter) => {
                self.record(Change::Voted { request: request.into(), voter, option });
                if let Some(standing) =
                    self.state.ballots.iter().find(|ballot| ballot.id == request).and_then(Ballot::standing)
                {
                    self.emit(kind::PERMISSION_PARTIAL_VOTE, None, Json::of(&standing));
                }
            }
            Tally::Repeats => {}
        }
        Ok(Counted::Pending)
    }

    /// `data` says why, where no voter did.
    fn settle(&mut self, request: &str, answer: Json, who: &Sender, mut data: serde_json::Value) {
        let Some(ballot) = self.state.ballots.iter().find(|ballot| ballot.id == request) else { return };
        let agent_request = ballot.agent_request.clone();
        // The content of a form may be a secret, so only the choice is published.
        let (kind, outcome) =
            match (ballot.question, crate::permission::option_in(ballot.question, &answer.fields()).ok().flatten()) {
                (Question::Permission, Some(option)) => {
                    (kind::PERMISSION_RESOLVED, json!({"outcome": "selected", "optionId": option}))
                }
                (Question::Permission, None) => (kind::PERMISSION_RESOLVED, json!({"outcome": "cancelled"})),
                (Question::Elicitation, action) => {
                    (kind::QUESTION_RESOLVED, json!({"action": action.as_deref().unwrap_or("cancel")}))
                }
            };
        let mut detail = data.clone();
        detail["title"] =
            json!(ballot.params.child("toolCall").string("title").or_else(|| ballot.params.string("message")));
        for fields in [&mut data, &mut detail] {
            (fields["requestId"], fields["outcome"]) = (json!(request), outcome.clone());
        }
        for (key, value) in [("voterClientId", who.client_id.as_deref()), ("voterName", who.name.as_deref())] {
            if let Some(value) = value {
                data[key] = json!(value);
            }
        }
        self.audit(AuditKind::Decision, who, detail);
        self.emit(kind, who.client_id.as_deref(), data);
        self.record(Change::Settled { request: request.into(), outcome: outcome.into() });
        self.alarms.remove(&Alarm::Request(request.into()));
        self.respond(agent_request, Ok(answer));
    }

    pub fn cancel_requests(&mut self, which: impl Fn(&Ballot) -> bool) {
        self.cancel_requests_because(if self.link == Link::Asleep { "agent_gone" } else { "turn_ended" }, which);
    }

    fn cancel_requests_because(&mut self, reason: &str, which: impl Fn(&Ballot) -> bool) {
        let picked: Vec<_> = self
            .state
            .ballots
            .iter()
            .filter(|ballot| which(ballot))
            .map(|ballot| (ballot.id.clone(), ballot.question))
            .collect();
        for (id, question) in picked {
            self.settle(&id, question.cancelled(), &Sender::default(), json!({"reason": reason}));
        }
    }

    pub(super) fn request_expired(&mut self, id: &str) {
        self.cancel_requests_because("timeout", |ballot| ballot.id == id);
        self.advance();
    }
}

pub(super) fn lost_in_restart() -> RpcError {
    RpcError::new(RpcError::INTERNAL, "The daemon restarted while it served this request")
}
