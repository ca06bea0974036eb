//! What a caller is told of an open request: whether they may vote, who decides, and who has voted.

use super::{Ballot, Deciders, Voter};
use crate::{Action, Caller};
use acpd_wire::{Agreement, Voting};

impl Ballot {
    pub fn voting_for(&self, caller: &Caller) -> Voting {
        let seat = self.seat_of(caller).ok().flatten();
        let agreements = self.agreements().into_iter().map(|((option, _), voters)| Agreement {
            option_id: option.into(),
            is_own: voters.iter().any(|voter| Some(*voter) == seat.as_ref()),
            voters: voters.into_iter().map(|voter| self.label_of(voter)).collect(),
        });
        let tally = Vec::from_iter(agreements);
        let is_final = !self.is_among_people() && tally.iter().any(|agreement| agreement.is_own);
        let may_vote = caller.may(Action::Vote) && self.seat_of(caller).is_ok() && !is_final;
        Voting { may_vote, who_decides: self.who_decides(), tally }
    }

    /// All whose votes count for the answer that `caller` has settled the request with.
    pub fn names_behind(&self, caller: &Caller, option: &str, values: &str) -> Vec<String> {
        let seat = self.seat_of(caller).ok().flatten();
        let agreed = self.agreements().remove(&(option, values)).unwrap_or_default();
        let others = agreed.into_iter().filter(|voter| Some(*voter) != seat.as_ref());
        others.map(|voter| self.label_of(voter)).chain([caller.label()]).collect()
    }

    fn label_of(&self, voter: &Voter) -> String {
        match (self.cast_of(voter), voter) {
            (Some(cast), _) => cast.caller.label(),
            (None, Voter::Person(name)) => name.clone(),
            (None, Voter::Client(_)) => "the owner or the shared token".into(),
        }
    }

    fn who_decides(&self) -> String {
        match &self.deciders {
            Deciders::Anyone => "An approver, an operator or an admin may answer.".into(),
            Deciders::Local => "Only a client on the daemon's own machine may answer.".into(),
            Deciders::Prompter(Voter::Person(name)) => format!("Only {name}, who sent the prompt, may answer."),
            Deciders::Prompter(Voter::Client(_)) => "Only the client that sent the prompt may answer.".into(),
            Deciders::Quorum { voters, quorum, among_people } => {
                let among = match (voters.is_empty(), among_people) {
                    (true, _) => "those who have a vote".into(),
                    (false, true) => Vec::from_iter(voters.iter().map(|voter| self.label_of(voter))).join(", "),
                    (false, false) => "the clients that were here when the agent asked".into(),
                };
                let votes = if *quorum == 1 { "vote decides" } else { "matching votes decide" };
                format!("{quorum} {votes}, among {among}.")
            }
        }
    }
}
