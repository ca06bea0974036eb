//! The daemon's requests. The program is asked each once, and its answer is kept until the matter is settled.

use super::Resumer;
use acpd_wire::{BallotId, Json, Message, RequestId, RpcError, RpcResult, check_limits, meta, method};
use serde_json::json;

pub struct Dialog {
    /// Towards the program.
    id: RequestId,
    /// The id under which the present link has asked, and waits for an answer.
    asked_as: Option<RequestId>,
    /// The `requestId` of a request that belongs to its session. Any other dies with its link.
    ballot: Option<BallotId>,
    session: Option<String>,
    answer: Option<RpcResult>,
    /// Whether the present link has taken the answer.
    delivered: bool,
}

impl Resumer {
    pub(super) fn asked(&mut self, wire_id: RequestId, method: String, params: Json) {
        let fields = params.fields();
        let ballot = meta::ballot(&fields);
        if let Some(known) = self.dialogs.iter_mut().find(|dialog| ballot.is_some() && dialog.ballot == ballot) {
            if !known.delivered {
                known.asked_as = Some(wire_id);
            }
            return self.deliver_answers();
        }
        // The next link may use the same id for another request.
        let id = if ballot.is_some() { wire_id.clone() } else { self.mint().as_str().into() };
        let session = fields.string("sessionId").map(|id| self.root_of(&id).to_owned());
        let asked_as = Some(wire_id);
        self.dialogs.push(Dialog { id: id.clone(), asked_as, ballot, session, answer: None, delivered: false });
        self.tell_app(&Message::Request { id, method, params });
    }

    pub(super) fn answer(&mut self, id: &RequestId, outcome: RpcResult) {
        // The daemon's refusal of an answer has no id, so whoever asked would wait for ever.
        let text = Message::Response { id: id.clone(), outcome: outcome.clone() }.to_string();
        let excess = check_limits(&text).err().map(|limit| RpcError::new(RpcError::INVALID_REQUEST, limit.to_string()));
        let fitting = self.oversize(text.len()).or(excess).map_or(outcome, Err);
        if let Some(dialog) = self.dialogs.iter_mut().find(|dialog| dialog.id == *id) {
            dialog.answer.get_or_insert(fitting);
        }
        self.deliver_answers();
    }

    fn deliver_answers(&mut self) {
        let mut due = Vec::new();
        self.dialogs.retain_mut(|dialog| {
            if let Some(outcome) = &dialog.answer
                && let Some(id) = dialog.asked_as.take()
            {
                due.push(Message::Response { id, outcome: outcome.clone() });
                dialog.delivered = true;
            }
            dialog.ballot.is_some() || !dialog.delivered
        });
        due.into_iter().for_each(|answer| self.tell_daemon(answer));
    }

    pub(super) fn holds_answers(&self) -> bool {
        self.dialogs.iter().any(|dialog| dialog.answer.is_some() && !dialog.delivered)
    }

    pub(super) fn interrupt_dialogs(&mut self) {
        self.withdraw(|dialog| dialog.ballot.is_none());
        self.dialogs.iter_mut().for_each(|dialog| (dialog.asked_as, dialog.delivered) = (None, false));
    }

    /// A ballot is withdrawn only by the event that settles it. `$/cancel_request` cannot be trusted for one: a link
    /// that is ending sends it for ballots that are still open, and a new link does not for those that it never asked.
    pub(super) fn request_withdrawn(&mut self, wire_id: Option<RequestId>) {
        self.withdraw(|dialog| dialog.ballot.is_none() && dialog.asked_as == wire_id);
    }

    pub(super) fn ballot_settled(&mut self, ballot: Option<BallotId>) {
        self.withdraw(|dialog| ballot.is_some() && dialog.ballot == ballot);
    }

    /// The daemon may ask again, and that is for the program to answer anew.
    pub(super) fn vote_refused(&mut self, ballot: Option<BallotId>) {
        self.dialogs.retain(|dialog| dialog.ballot != ballot || dialog.answer.is_none());
    }

    pub(super) fn withdraw_dialogs_of(&mut self, session: &str) {
        self.withdraw(|dialog| dialog.session.as_deref() == Some(session));
    }

    /// After the cursor jumps, the events that settle the dialogs may never come. The daemon repeats the open ones.
    pub(super) fn reopen_dialogs_of(&mut self, session: &str) {
        self.withdraw(|dialog| dialog.session.as_deref() == Some(session) && dialog.answer.is_none());
    }

    fn withdraw(&mut self, which: impl Fn(&Dialog) -> bool) {
        let gone = Vec::from_iter(self.dialogs.extract_if(.., |dialog| which(dialog)));
        for dialog in gone.into_iter().filter(|dialog| dialog.answer.is_none()) {
            self.tell_app(&Message::notification(method::CANCEL_REQUEST, json!({"requestId": dialog.id})));
        }
    }
}
