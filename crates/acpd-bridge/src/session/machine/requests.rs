//! The agent's requests. Each gets exactly one answer.

use super::sandbox::UNATTENDED;
use super::state::Change;
use super::{Alarm, Counted, Effect, Link, Machine, NewPrompt, prompt_needs};
use crate::agent::presets::driving::{ASK_FOR_STEERS, Steering};
use crate::catalog::AuditKind;
use crate::log::kind;
use crate::permission::rules::{self, Verdict};
use crate::permission::{Ballot, Deciders, Tally, Voter, option_in};
use crate::{Action, Caller, Error, Result, ServedBy};
use acpd_wire::event::{
    Decision, Outcome, PermissionOutcome, PermissionResolved, QuestionResolved, Unanswered, VoteForbidden, VoteTooLate,
};
use acpd_wire::meta::Delivery;
use acpd_wire::{
    BallotId, Json, Message, Object, Question, RequestId, RpcError, Sender, answer_of_kind, method, request_title,
};
use serde_json::json;

/// One session may have this many requests for files and terminals in flight.
const MAX_CALLS: usize = 256;
/// Open requests are in memory, and in each checkpoint.
const MAX_OPEN_BYTES: usize = 64 * 1024 * 1024;
/// A decision repeats this much of the request's title and of the option's name.
const QUOTED_CHARS: usize = 200;

/// Who or what settles a request.
enum SettledBy<'a> {
    /// The last voter, and what the values of their answer are compared by.
    Voter(&'a Caller, &'a str),
    /// A voter who picks no option aborts the request.
    Aborter(&'a Caller),
    Rule(String),
    Nobody(Unanswered),
}

impl Machine {
    /// `params` has `sessionId` only if a subagent asks.
    pub(super) fn requested(&mut self, id: RequestId, method: String, params: Object, verdict: Option<&Verdict>) {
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
            method::REQUEST_PERMISSION => self.ask(id, Question::Permission, params, verdict),
            method::ELICIT => self.ask(id, Question::Elicitation, params, None),
            ASK_FOR_STEERS if self.live.hello.steering() == Some(Steering::WhenAsked) => {
                self.hand_over_steers(id, params.raw("sessionId").is_some())
            }
            _ if served == ServedBy::Agent => self.respond(id, Err(RpcError::method_not_found(&method))),
            _ if self.state.closed || self.state.calls.len() >= MAX_CALLS => {
                let why = format!("The session is closed, or has {MAX_CALLS} requests in flight");
                self.respond(id, Err(RpcError::new(RpcError::OVERLOADED, why)));
            }
            _ => {
                self.record(Change::CallOpened(id.clone()));
                // A client would do it outside the sandbox.
                let turn = self.state.running().filter(|_| served == ServedBy::Client && !self.is_confined());
                let sender_of = turn.map(|turn| turn.prompt.id.clone());
                let (known, params) = (self.live.hello.known, params.with("sessionId", &self.state.identity.id));
                let params = known.into_iter().fold(params, |params, known| known.in_standard_terms(&method, params));
                self.effects.push(Effect::Serve { id, method, params: params.into(), sender_of });
            }
        }
    }

    fn respond(&mut self, id: RequestId, outcome: std::result::Result<Json, RpcError>) {
        self.send(Message::Response { id, outcome });
    }

    pub(super) fn request_served(
        &mut self,
        id: RequestId,
        method: &str,
        by_host: bool,
        outcome: std::result::Result<Json, RpcError>,
    ) {
        let created = outcome.as_ref().ok().filter(|_| by_host && method == "terminal/create");
        if let Some(terminal) = created.and_then(|result| result.fields().string("terminalId")) {
            self.terminal_created(&terminal);
        }
        let known = self.live.hello.known;
        self.served(id, known.into_iter().fold(outcome, |outcome, known| known.in_own_terms(method, outcome)));
    }

    /// Answers a request for a file or a terminal. The answer stays out of the log: it may be a whole file.
    pub(super) fn served(&mut self, id: RequestId, outcome: std::result::Result<Json, RpcError>) {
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
        self.cancel_requests_because(Unanswered::Withdrawn, |ballot| ballot.agent_request == *id);
        self.advance();
    }

    fn ask(&mut self, agent_request: RequestId, question: Question, params: Object, verdict: Option<&Verdict>) {
        let max = self.settings.max_open_requests;
        let open_bytes: usize = self.state.ballots.iter().map(|ballot| ballot.params.size()).sum();
        let full = self.state.ballots.len() >= max || open_bytes > MAX_OPEN_BYTES;
        if full && !self.live.overflowing {
            let message = format!(
                "The agent has {max} open requests ({}), or {MAX_OPEN_BYTES} bytes of \
                 them; further ones are cancelled.",
                self.settings.names.max_open_requests
            );
            self.warn("too_many_requests", &message);
        }
        self.live.overflowing = full;
        let too_late = self.has_ended() || self.state.turn.as_ref().is_some_and(|turn| turn.cancelling);
        if full || too_late {
            return self.respond(agent_request, Ok(question.cancelled()));
        }
        let id = BallotId::from(uuid::Uuid::new_v4().to_string());
        let mut data = params.clone().with("requestId", &id);
        if let Some(subagent) = data.remove("sessionId") {
            data.insert("subagentSessionId", subagent);
        }
        let event = self.emit_raw(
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
            deciders: Deciders::new(&self.settings, Voter::of_sender(&self.state.last_sender), self.voters()),
            votes: Vec::new(),
            casts: Vec::new(),
            shown: Default::default(),
        };
        ballot.shown_params();
        let ruled = verdict.and_then(|verdict| Some((answer_by_rule(&ballot, verdict)?, verdict.rule.clone())));
        let is_for_people = verdict.is_some_and(|verdict| verdict.effect == rules::Effect::Ask);
        let ruled =
            ruled.or_else(|| Some((self.unattended_answer(&ballot).filter(|_| !is_for_people)?, UNATTENDED.into())));
        self.record(Change::Asked(ballot.into()));
        match ruled {
            Some((answer, rule)) => self.settle(&id, answer, SettledBy::Rule(rule)),
            None => self.set_alarm(Alarm::Request(id), self.settings.permission_timeout),
        }
    }

    /// Everyone here who may vote.
    fn voters(&self) -> Vec<Voter> {
        self.callers().filter(|caller| caller.may(Action::Vote)).filter_map(|caller| Voter::of(&caller)).collect()
    }

    /// The two are one step, so that no queued prompt can start between a rejection and its reason.
    pub(super) fn vote_and_steer(
        &mut self,
        caller: &Caller,
        request: &str,
        answer: Object,
        message: Option<&str>,
    ) -> Result<Counted> {
        let checked = |text: &str| {
            let new = NewPrompt::text(text);
            caller.check(prompt_needs(&new.params))?;
            match text.trim().is_empty() {
                true => Err(Error::Invalid("The message is empty".into())),
                false => self.checked_prompt(caller, new),
            }
        };
        let steer = message.map(checked).transpose()?;
        let changes = self.unstored.len();
        let counted = self.vote(caller, request, answer)?;
        // A vote that changes nothing is a repeat, whose message has been sent.
        if let Some(prompt) = steer.filter(|_| self.unstored.len() > changes) {
            self.let_in(caller, prompt, Delivery::Steer);
        }
        self.advance();
        Ok(counted)
    }

    /// `answer` is the result that the agent is to get. One that decides nothing aborts the request, which takes
    /// the right to cancel.
    fn vote(&mut self, caller: &Caller, request: &str, answer: Object) -> Result<Counted> {
        let (by, who) = (caller.client.as_deref(), Sender::from(caller));
        let Some(ballot) = self.state.ballot(request) else {
            let settled = self.state.settled.iter().find(|(id, _)| id == request).map(|(_, outcome)| outcome.clone());
            let outcome = settled.ok_or_else(|| Error::RequestNotFound(request.into()))?;
            if self.may_add_to_log(caller) {
                self.emit(by, VoteTooLate { request_id: request.into(), outcome });
            }
            return Err(Error::RequestSettled(request.into()));
        };
        let Some(option) = option_in(ballot.question, &answer)? else {
            caller.check(Action::Cancel)?;
            self.settle(request, ballot.question.cancelled(), SettledBy::Aborter(caller));
            return Ok(Counted::Decided);
        };
        ballot.check_offered(&option)?;
        let is_a_change = Voter::of(caller).is_some_and(|voter| ballot.has_voted(&voter));
        let values = ballot.values_in(caller, &answer)?;
        let tally = ballot.weigh(caller, &option, &values).map_err(|refusal| {
            if self.may_add_to_log(caller) {
                let (voter, request_id) = (who.clone(), request.into());
                self.emit(None, VoteForbidden { voter, request_id, reason: refusal.reason().into() });
            }
            Error::VoteRefused(refusal)
        })?;
        if is_a_change && matches!(tally, Tally::Counts(_)) && !self.may_add_to_log(caller) {
            return Err(Error::Invalid("This vote has been changed too often, and now stands".into()));
        }
        if tally != Tally::Repeats {
            self.audit(AuditKind::Vote, Some(caller), json!({"requestId": request, "optionId": option}));
        }
        self.touch();
        match tally {
            Tally::Decides => {
                self.settle(request, answer.into(), SettledBy::Voter(caller, &values));
                return Ok(Counted::Decided);
            }
            Tally::Counts(voter) => {
                let cast = Some(Box::new((caller.clone(), answer)));
                self.record(Change::Voted { request: request.into(), voter, option, cast });
                self.recount(request);
            }
            Tally::Repeats => {}
        }
        Ok(Counted::Pending)
    }

    /// Settles a request under consensus if an option has its quorum, and else tells clients where it stands.
    pub(super) fn recount(&mut self, request: &str) {
        let Some(ballot) = self.state.ballot(request) else { return };
        match ballot.deciding_vote().cloned() {
            Some(cast) => self.settle(request, cast.answer.into(), SettledBy::Voter(&cast.caller, &cast.values)),
            None => ballot.standing().into_iter().for_each(|standing| _ = self.emit(None, standing)),
        }
    }

    fn settle(&mut self, request: &str, answer: Json, by: SettledBy) {
        let Some(ballot) = self.state.ballot(request) else { return };
        let (request_id, agent_request, question) = (ballot.id.clone(), ballot.agent_request.clone(), ballot.question);
        let title = request_title(&ballot.params);
        let option = option_in(question, &answer.fields()).ok().flatten();
        let option_name = option.as_deref().and_then(|id| ballot.option_name(id));
        let is_chosen = |offered: &Object| offered.string("optionId") == option;
        let allows = |offered: &Object| offered.string("kind").is_some_and(|kind| kind.starts_with("allow"));
        let stops_turn = question == Question::Permission
            && self.live.hello.stops_on_rejection()
            && !ballot.params.get::<Vec<Object>>("options").iter().flatten().any(|it| is_chosen(it) && allows(it));
        let voters = match &by {
            SettledBy::Voter(caller, values) => ballot.names_behind(caller, option.as_deref().unwrap_or(""), values),
            SettledBy::Aborter(caller) => vec![caller.label()],
            SettledBy::Rule(_) | SettledBy::Nobody(_) => Vec::new(),
        };
        let outcome = match (question, option) {
            (Question::Permission, Some(option_id)) => Outcome::Permission(PermissionOutcome::Selected { option_id }),
            (Question::Permission, None) => Outcome::Permission(PermissionOutcome::Cancelled),
            (Question::Elicitation, action) => Outcome::Elicitation { action: action.unwrap_or("cancel".into()) },
        };
        let (caller, rule, reason) = match by {
            SettledBy::Voter(caller, _) => (Some(caller), None, None),
            SettledBy::Aborter(caller) => (Some(caller), None, Some(Unanswered::Aborted)),
            SettledBy::Rule(rule) => (None, Some(rule), None),
            SettledBy::Nobody(reason) => (None, None, Some(reason)),
        };
        let who = caller.map(Sender::from).unwrap_or_default();
        let decision = Decision {
            rule,
            reason,
            request_id: request_id.clone(),
            outcome: outcome.clone(),
            voter_client_id: None,
            voter_name: None,
            voters: Vec::new(),
            subject: None,
            option_name: None,
        };
        // A record of the audit trail has its own fields for who did it.
        let mut detail = json!(decision);
        detail["title"] = json!(title);
        self.audit(AuditKind::Decision, caller, detail);
        let decision = Decision {
            voter_client_id: who.client_id.clone(),
            voter_name: who.name,
            voters,
            subject: title.map(quoted),
            option_name: option_name.map(quoted),
            ..decision
        };
        match question {
            Question::Permission => self.emit(who.client_id.as_deref(), PermissionResolved(decision)),
            Question::Elicitation => self.emit(who.client_id.as_deref(), QuestionResolved(decision)),
        };
        self.record(Change::Settled { request: request_id.clone(), outcome });
        if stops_turn {
            self.record(Change::Rejected);
        }
        self.live.alarms.remove(&Alarm::Request(request_id));
        self.respond(agent_request, Ok(answer));
    }

    pub(super) fn cancel_requests(&mut self, which: impl Fn(&Ballot) -> bool) {
        self.cancel_requests_because(
            if self.live.link == Link::Asleep { Unanswered::AgentGone } else { Unanswered::TurnEnded },
            which,
        );
    }

    fn cancel_requests_because(&mut self, reason: Unanswered, which: impl Fn(&Ballot) -> bool) {
        let picked: Vec<_> = self
            .state
            .ballots
            .iter()
            .filter(|ballot| which(ballot))
            .map(|ballot| (ballot.id.clone(), ballot.question))
            .collect();
        for (id, question) in picked {
            self.settle(&id, question.cancelled(), SettledBy::Nobody(reason));
        }
    }

    pub(super) fn request_expired(&mut self, id: &str) {
        self.cancel_requests_because(Unanswered::Timeout, |ballot| ballot.id == id);
        self.advance();
    }
}

fn quoted(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(QUOTED_CHARS) {
        text.replace_range(end.., "…");
    }
    text
}

/// A denial that the agent has no option for cancels the request.
fn answer_by_rule(ballot: &Ballot, verdict: &Verdict) -> Option<Json> {
    let select = |kind| answer_of_kind(&ballot.params, kind).map(Json::from);
    match verdict.effect {
        rules::Effect::Allow => select("allow_once"),
        rules::Effect::Deny => select("reject_once").or_else(|| Some(ballot.question.cancelled())),
        rules::Effect::Ask => None,
    }
}

pub(super) fn lost_in_restart() -> RpcError {
    RpcError::new(RpcError::INTERNAL, "The daemon restarted while it served this request")
}
