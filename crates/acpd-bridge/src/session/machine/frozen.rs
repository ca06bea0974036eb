//! A client that has been found frozen. It loses its seat among the voters, so that it holds up no vote.

use super::Machine;
use super::state::Change;
use crate::Caller;
use crate::permission::Voter;

impl Machine {
    /// Whether a vote has begun that counts on this caller, who has not voted.
    pub fn awaits_vote_of(&self, caller: &Caller) -> bool {
        let Some(voter) = Voter::of(caller) else { return false };
        self.state.ballots.iter().any(|ballot| !ballot.votes.is_empty() && ballot.awaits(&voter))
    }

    pub(super) fn client_froze(&mut self, caller: &Caller) {
        let Some(voter) = Voter::of(caller).filter(|_| !self.has_ended()) else { return };
        if let Some(id) = caller.client.clone().filter(|_| self.knows_client(caller) && self.may_add_to_log(caller)) {
            self.record(Change::ClientDropped(id));
        }
        let is_another = |reader: &&Caller| reader.client.is_none() || reader.client != caller.client;
        let others = self.readers.values().filter(is_another).filter(|reader| reader.may(crate::Action::Vote));
        let others = Vec::from_iter(others.filter_map(Voter::of));
        let recounted =
            self.state.ballots.iter().filter_map(|ballot| {
                Some((ballot.id.clone(), ballot.deciders_without(&voter, &others, &self.settings)?))
            });
        for (request, deciders) in Vec::from_iter(recounted) {
            self.record(Change::Recounted { request: request.clone(), deciders });
            self.recount(&request);
        }
        self.advance();
    }
}
