//! One open request, and the four policies that may decide it.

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
    /// For each option, who last voted for it, and with which answer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub latest_votes: BTreeMap<String, (Caller, Object)>,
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

    /// The last vote for an option that has its quorum.
    pub fn deciding_vote(&self) -> Option<&(Caller, Object)> {
        let standing = self.standing().filter(|standing| standing.votes_needed == 0)?;
        let mut leaders = standing.option_tallies.iter().filter(|(_, votes)| **votes >= standing.quorum);
        // Two options can reach a quorum that has been lowered, and then a further vote must decide.
        leaders.next().filter(|_| leaders.next().is_none()).and_then(|(option, _)| self.latest_votes.get(option))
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

    pub fn weigh(&self, caller: &Caller, option: &str) -> std::result::Result<Tally, Refusal> {
        let voter = Voter::of(caller);
        match &self.deciders {
            Deciders::Anyone => Ok(Tally::Decides),
            Deciders::Local => {
                let is_local = caller.local && caller.person.sharer_role.is_none();
                is_local.then_some(Tally::Decides).ok_or(Refusal::NotLocal)
            }
            Deciders::Prompter(prompter) => {
                (voter.as_ref() == Some(prompter)).then_some(Tally::Decides).ok_or(Refusal::NotDesignated)
            }
            Deciders::Quorum { voters, quorum, among_people } => {
                let voter = voter.map(|voter| voter.counted(*among_people));
                let voter =
                    voter.filter(|voter| voters.is_empty() || voters.contains(voter)).ok_or(Refusal::NotAVoter)?;
                // People may change their minds. Among clients of one token the first vote stands.
                let earlier = self.votes.iter().find(|(earlier, _)| *earlier == voter);
                Ok(if earlier.is_some_and(|(_, chosen)| chosen == option || !among_people) {
                    Tally::Repeats
                } else if self.votes.iter().filter(|(_, earlier)| earlier == option).count() + 1 >= *quorum {
                    Tally::Decides
                } else {
                    Tally::Counts(voter)
                })
            }
        }
    }

    /// The count so far, under consensus.
    pub fn standing(&self) -> Option<Standing> {
        let Deciders::Quorum { quorum, .. } = &self.deciders else { return None };
        let mut tallies = BTreeMap::<String, usize>::new();
        self.votes.iter().for_each(|(_, option)| *tallies.entry(option.clone()).or_default() += 1);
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
