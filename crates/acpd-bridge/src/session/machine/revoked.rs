//! A person whose token has ended. Their client ids, their seats, their votes and their prompts that wait for a time go with it.

use super::Machine;
use super::state::Change;
use super::turns::failed;
use crate::Error;
use crate::permission::Voter;
use std::collections::BTreeSet;

impl Machine {
    /// The names that would still count here with no connection open.
    pub fn remembered_people(&self) -> BTreeSet<&str> {
        let attached = self.state.clients.iter().filter_map(|client| client.person.name.as_deref());
        let voters = self.state.ballots.iter().flat_map(|ballot| ballot.voters());
        let voters =
            voters.filter_map(|voter| if let Voter::Person(name) = voter { Some(name.as_str()) } else { None });
        let waiting = self.state.queue.iter().filter(|prompt| !prompt.is_due());
        attached.chain(voters).chain(waiting.filter_map(|prompt| prompt.sender.name.as_deref())).collect()
    }

    pub(super) fn revoked(&mut self, name: &str) {
        if self.has_ended() {
            return;
        }
        let voter = Voter::Person(name.into());
        let touched = self.state.ballots.iter().filter(|ballot| ballot.voters().any(|other| *other == voter));
        let touched = Vec::from_iter(touched.map(|ballot| ballot.id.clone()));
        self.record(Change::Revoked(name.into()));
        self.summary_changed = true;
        let ended = failed(&Error::Invalid("The token that sent this prompt ended before its time came".into()));
        self.remove_queued(|prompt| !prompt.is_due() && prompt.sender.name.as_deref() == Some(name), &ended);
        for request in touched {
            let rest = self.state.ballot(&request).and_then(|open| open.deciders_without(&voter, &[], &self.settings));
            if let Some(deciders) = rest {
                self.record(Change::Recounted { request: request.clone(), deciders });
            }
            self.recount(&request);
        }
        self.advance();
    }
}
