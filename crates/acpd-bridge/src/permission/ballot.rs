//! One open request, and the four policies that may decide it.

use super::Cast;
use crate::{Action, Caller, Error, Policy, Refusal, Result, Settings};
use acpd_wire::event::Standing;
use acpd_wire::{BallotId, ClientId, MAX_PAYLOAD_BYTES, Object, OpenRequest, PromptId, Question, RequestId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

/// The option that an answer picks; `None` if it is the answer that decides nothing.
pub fn option_in(question: Question, answer: &Object) -> Result<Option<String>> {
    let outcome = answer.child("outcome");
    let (word, option, shape) = match question {
        Question::Permission => (
            outcome.string("outcome"),
            outcome.string("optionId").filter(|_| outcome.string("outcome").as_deref() == Some("selected")),
            r#"`outcome` must be {"outcome":"selected","optionId":…} or {"outcome":"cancelled"}"#,
        ),
        Question::Elicitation => {
            (answer.string("action"), answer.string("action"), "`action` must be accept, decline or cancel")
        }
    };
    match word.as_deref() {
        Some("cancelled" | "cancel") => Ok(None),
        _ => option.map(Some).ok_or_else(|| Error::Invalid(shape.into())),
    }
}

/// One vote's worth: a person under named tokens, however many connections they open; else a client.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Voter {
    Person(String),
    Client(String),
}

impl Voter {
    pub fn new(name: &Option<String>, client: &Option<ClientId>) -> Option<Voter> {
        name.clone().map(Voter::Person).or_else(|| client.as_ref().map(|id| Voter::Client(id.to_string())))
    }

    pub fn of_sender(sender: &acpd_wire::Sender) -> Option<Voter> {
        Voter::new(&sender.name, &sender.client_id)
    }

    /// A guest is a voter only if their link's maker may add one, or else an operator could make a majority.
    pub fn of(caller: &Caller) -> Option<Voter> {
        let counts = caller.person.sharer_role.is_none_or(|sharer| sharer >= Action::AddVoter.needs());
        Voter::new(&caller.person.name, &caller.client).filter(|_| counts)
    }

    /// Among people, the shared token is one more of them, however many clients it has.
    fn counted(self, among_people: bool) -> Voter {
        match self {
            Voter::Client(_) if among_people => Voter::Client(String::new()),
            voter => voter,
        }
    }
}

/// The policy, applied to the moment when a request was raised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Deciders {
    Anyone,
    Prompter(Voter),
    /// If too few were present, `voters` is empty and whoever comes may vote.
    Quorum {
        voters: Vec<Voter>,
        quorum: usize,
        #[serde(default)]
        among_people: bool,
    },
    Local,
}

impl Deciders {
    pub fn new(settings: &Settings, prompter: Option<Voter>, present: Vec<Voter>) -> Self {
        match settings.policy {
            Policy::FirstResponder => Deciders::Anyone,
            Policy::Designated => prompter.map_or(Deciders::Anyone, Deciders::Prompter),
            Policy::LocalOnly => Deciders::Local,
            Policy::Consensus => {
                let among_people = present.iter().chain(&prompter).any(|voter| matches!(voter, Voter::Person(_)));
                Self::consensus(settings, present, among_people)
            }
        }
    }

    fn consensus(settings: &Settings, present: Vec<Voter>, among_people: bool) -> Self {
        let present: BTreeSet<_> = present.into_iter().map(|voter| voter.counted(among_people)).collect();
        // Every session begins with one person in it, and one person is no consensus.
        let majority = (present.len() / 2 + 1).max(if among_people { 2 } else { 1 });
        let quorum = settings.quorum.unwrap_or(majority).max(1);
        match quorum > present.len() {
            // People who have yet to come are waited for.
            true if among_people || present.is_empty() => Deciders::Quorum { voters: Vec::new(), quorum, among_people },
            _ => Deciders::Quorum { quorum: quorum.min(present.len()), voters: Vec::from_iter(present), among_people },
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Ballot {
    pub id: BallotId,
    /// The event that announced it.
    pub event: u64,
    pub agent_request: RequestId,
    pub question: Question,
    /// The request's params, with `sessionId` only if a subagent asks.
    pub params: Object,
    /// The prompt whose turn raised it.
    pub prompt: Option<PromptId>,
    pub created_ms: u64,
    pub deciders: Deciders,
    pub votes: Vec<(Voter, String)>,
    /// The answers behind the votes. A vote from an earlier version has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub casts: Vec<(Voter, Cast)>,
    /// The params made to fit a frame, if they do not.
    #[serde(skip)]
    pub shown: Arc<OnceLock<Object>>,
}

/// What a vote comes to.
#[derive(Debug, PartialEq)]
pub(crate) enum Tally {
    Decides,
    /// It is to be recorded for this voter, and the request stays open.
    Counts(Voter),
    /// The voter's earlier vote stands.
    Repeats,
}

fn offers(params: &Object) -> Vec<Object> {
    params.get("options").unwrap_or_default()
}

impl Ballot {
    pub fn open_request(&self) -> OpenRequest {
        OpenRequest {
            request_id: self.id.clone(),
            event_id: self.event,
            kind: self.question,
            params: self.shown_params(),
            prompt_id: self.prompt.clone(),
            created_at: self.created_ms,
            standing: self.standing(),
            voting: None,
        }
    }

    /// The params as clients get them. All clients share the work of shrinking them.
    pub fn shown_params(&self) -> Object {
        let shrunk = || acpd_wire::shrink_json(self.params.clone().into(), MAX_PAYLOAD_BYTES / 2).fields();
        if self.params.size() > MAX_PAYLOAD_BYTES { self.shown.get_or_init(shrunk) } else { &self.params }.clone()
    }

    pub fn has_voted(&self, voter: &Voter) -> bool {
        let Deciders::Quorum { among_people, .. } = self.deciders else { return false };
        self.votes.iter().any(|(earlier, _)| *earlier == voter.clone().counted(among_people))
    }

    /// Whether the voter has a seat in a consensus, and has yet to use it.
    pub fn awaits(&self, voter: &Voter) -> bool {
        let Deciders::Quorum { voters, among_people, .. } = &self.deciders else { return false };
        voters.contains(&voter.clone().counted(*among_people)) && !self.has_voted(voter)
    }

    /// Who would decide if an awaited voter had not been there. It is `None` if one of `others` can use that seat.
    pub fn deciders_without(&self, voter: &Voter, others: &[Voter], settings: &Settings) -> Option<Deciders> {
        let Deciders::Quorum { voters, among_people, .. } = &self.deciders else { return None };
        let seat = voter.clone().counted(*among_people);
        let is_free = self.awaits(voter) && others.iter().all(|other| other.clone().counted(*among_people) != seat);
        let rest = voters.iter().filter(|other| **other != seat).cloned().collect();
        is_free.then(|| Deciders::consensus(settings, rest, *among_people))
    }

    pub fn is_among_people(&self) -> bool {
        matches!(self.deciders, Deciders::Quorum { among_people: true, .. })
    }

    /// Everyone who has a seat in its consensus, or has voted in it.
    pub fn voters(&self) -> impl Iterator<Item = &Voter> {
        let seats = if let Deciders::Quorum { voters, .. } = &self.deciders { voters.as_slice() } else { &[] };
        seats.iter().chain(self.votes.iter().map(|(voter, _)| voter))
    }

    pub fn withdraw_vote(&mut self, voter: &Voter) {
        self.votes.retain(|(earlier, _)| earlier != voter);
        self.casts.retain(|(earlier, _)| earlier != voter);
    }

    pub(super) fn cast_of(&self, voter: &Voter) -> Option<&Cast> {
        self.casts.iter().find(|(caster, _)| caster == voter).map(|(_, cast)| cast)
    }

    /// The voters, by the option and the values that they agree on.
    pub(super) fn agreements(&self) -> BTreeMap<(&str, &str), Vec<&Voter>> {
        let values: BTreeMap<_, _> = self.casts.iter().map(|(voter, cast)| (voter, cast.values.as_str())).collect();
        let mut agreements = BTreeMap::<_, Vec<_>>::new();
        for (voter, option) in &self.votes {
            agreements
                .entry((option.as_str(), values.get(voter).copied().unwrap_or_default()))
                .or_default()
                .push(voter);
        }
        agreements
    }

    /// What an answer's values are compared by. Only a consensus compares them.
    pub fn values_in(&self, caller: &Caller, answer: &Object) -> Result<String> {
        let Deciders::Quorum { .. } = self.deciders else { return Ok(String::new()) };
        Cast::check_size(answer).map(|()| Cast::new(self.question, caller.clone(), answer.clone()).values)
    }

    /// The last vote for an answer that has its quorum.
    pub fn deciding_vote(&self) -> Option<&Cast> {
        let Deciders::Quorum { quorum, .. } = self.deciders else { return None };
        let mut leaders = self.agreements().into_values().filter(|voters| voters.len() >= quorum);
        // Two answers can reach a quorum that has been lowered, and then a further vote must decide.
        let leader = leaders.next().filter(|_| leaders.next().is_none())?;
        leader.into_iter().rev().find_map(|voter| self.cast_of(voter))
    }

    pub fn option_name(&self, id: &str) -> Option<String> {
        offers(&self.params).iter().find(|offer| offer.string("optionId").as_deref() == Some(id))?.string("name")
    }

    pub fn check_offered(&self, option: &str) -> Result<()> {
        let offered = match self.question {
            Question::Permission => {
                offers(&self.params).iter().any(|offer| offer.string("optionId").as_deref() == Some(option))
            }
            Question::Elicitation => matches!(option, "accept" | "decline"),
        };
        offered.then_some(()).ok_or_else(|| Error::OptionNotOffered(option.into()))
    }

    /// Whether the policy lets the caller vote. Under consensus, it gives the seat that they vote from.
    pub(super) fn seat_of(&self, caller: &Caller) -> std::result::Result<Option<Voter>, Refusal> {
        let voter = Voter::of(caller);
        match &self.deciders {
            Deciders::Anyone => Ok(None),
            Deciders::Local => {
                (caller.local && caller.person.sharer_role.is_none()).then_some(None).ok_or(Refusal::NotLocal)
            }
            Deciders::Prompter(prompter) => {
                (voter.as_ref() == Some(prompter)).then_some(None).ok_or(Refusal::NotDesignated)
            }
            Deciders::Quorum { voters, among_people, .. } => {
                let voter = voter.map(|voter| voter.counted(*among_people));
                voter.filter(|voter| voters.is_empty() || voters.contains(voter)).map(Some).ok_or(Refusal::NotAVoter)
            }
        }
    }

    pub fn weigh(&self, caller: &Caller, option: &str, values: &str) -> std::result::Result<Tally, Refusal> {
        let (Some(voter), Deciders::Quorum { quorum, .. }) = (self.seat_of(caller)?, &self.deciders) else {
            return Ok(Tally::Decides);
        };
        let agreed = self.agreements().remove(&(option, values)).unwrap_or_default();
        // People may change their minds. Among clients of one token the first vote stands.
        Ok(if agreed.contains(&&voter) || (self.has_voted(&voter) && !self.is_among_people()) {
            Tally::Repeats
        } else if agreed.len() + 1 >= *quorum {
            Tally::Decides
        } else {
            Tally::Counts(voter)
        })
    }

    /// The count so far, under consensus.
    pub fn standing(&self) -> Option<Standing> {
        let Deciders::Quorum { quorum, .. } = &self.deciders else { return None };
        let mut tallies = BTreeMap::<String, usize>::new();
        for ((option, _), voters) in self.agreements() {
            let most = tallies.entry(option.into()).or_default();
            *most = voters.len().max(*most);
        }
        let needed = quorum.saturating_sub(tallies.values().copied().max().unwrap_or(0));
        Some(Standing {
            request_id: self.id.clone(),
            votes_received: self.votes.len(),
            votes_needed: needed,
            quorum: *quorum,
            option_tallies: tallies,
        })
    }
}
