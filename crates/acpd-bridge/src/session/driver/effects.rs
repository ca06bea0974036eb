//! Carries out what the rules ask for.

use super::{Driver, Inner, ListChange};
use crate::agent::instance::Call;
use crate::budget::Lines;
use crate::catalog::SessionRow;
use crate::session::machine::{Effect, Input, Machine, Ticket};
use crate::workspace::{OutputSink, ShellResult, run_shell};
use crate::{Caller, Error, Result};
use acpd_wire::{Json, PromptId, RequestId, method};
use futures_util::FutureExt;
use std::sync::Arc;

impl Driver {
    pub(super) fn carry_out(self: &Arc<Self>, inner: &mut Inner, effect: Effect) {
        let (resources, instance) = (&self.resources, inner.binding.as_ref().map(|binding| &*binding.lease));
        match effect {
            Effect::FindProcess(ticket) => self.find_process(inner, ticket),
            Effect::Route(id) => self.route(inner, id),
            Effect::RouteSubagent(id) => self.route_more(inner, id),
            Effect::Hide(id) => resources.store.hide(&id),
            Effect::Moved(cwd) => self.cwd.move_to(cwd),
            Effect::Woke(outcome) => {
                for waiter in std::mem::take(&mut inner.wake_waiters) {
                    let _ = waiter.send(outcome.clone().and_then(|()| inner.as_awake().ok_or(Error::ShuttingDown)));
                }
            }
            Effect::Unbind { close } => {
                inner.services.stop(&resources.tasks);
                inner.unbind(close);
            }
            Effect::Retire { stuck } => instance.iter().for_each(|instance| instance.retire_for_a_session(stuck)),
            Effect::Send(message, once) => instance.iter().for_each(|instance| instance.send(&message, once.clone())),
            Effect::Call { ticket, method, params, timeout } => {
                self.call(inner, ticket, Call::new(method, params, timeout))
            }
            Effect::ReadEvents { ticket, events } => self.read_events(inner, ticket, events),
            Effect::MakeRecap { ticket, history } => {
                let this = self.clone();
                self.spawn_awaited(inner, async move {
                    let recap = (this.resources.recap)(this.clone(), history).await;
                    this.answer(ticket, recap.map(|text| Json::of(&text)).map_err(|error| this.fit_for_log(error)));
                });
            }
            Effect::Checkpoint(checkpoint) => self.make_checkpoint(checkpoint),
            Effect::Spread(news) => self.spread(news),
            Effect::Tell { method, params } => {
                instance.iter().for_each(|instance| instance.tell(method, params.clone()))
            }
            Effect::KeepPeer(prompt, peer) => {
                inner.services.keep_peer(prompt, peer);
                inner.services.forget_peers(&inner.machine);
            }
            Effect::Serve { id, method, params, sender_of } => self.serve(inner, id, method, params, sender_of),
            Effect::StopServing(id) => inner.services.abort(&id),
            Effect::AbortShells => inner.services.abort_shells(),
            Effect::AllowHosts(hosts) => instance.iter().for_each(|instance| instance.allow(hosts.clone())),
            Effect::Chosen(number, outcome) => {
                drop(inner.choice_waiters.remove(&number).map(|waiter| waiter.send(outcome)))
            }
            Effect::Audit(record) => resources.authority.record(record),
            Effect::TurnEnded { outcome, prompt, failure, took } => {
                let (session, prompt) = (self.identity.id.as_str(), prompt.as_str());
                match failure {
                    Some(code) => tracing::warn!(session, prompt, code, "a turn failed"),
                    None => tracing::debug!(session, prompt, outcome, "a turn ended"),
                }
                resources.counters.lock().turn_ended(outcome, took);
                // What looked like a job may have been part of the turn, and a job decides whether the session may move.
                if let Some(instance) = instance.filter(|it| inner.machine.has_jobs() || !it.is_serving()).cloned() {
                    resources.tasks.spawn(async move { instance.look_for_jobs().await });
                }
                inner.services.forget_peers(&inner.machine);
                if outcome == "completed" {
                    resources.pool.forgive(&self.identity.agent, &self.project());
                }
                self.look_for_new_work_tree(inner);
            }
            Effect::SummaryChanged => self.publish(&inner.machine),
        }
    }

    /// Brings the catalog and the watchers of the list up to date.
    pub fn publish(&self, machine: &Machine) {
        if machine.is_deleted() || machine.is_unborn() {
            return;
        }
        let row = SessionRow { wants_packing: self.log.is_worth_packing(), ..machine.row(self.log.stored_bytes()) };
        if row.wants_packing && !machine.is_awake() {
            self.resources.packing_wanted.notify_one();
        }
        self.resources.unindexed.row_changed(&row);
        self.resources.store.catalog.put_session(row);
        if self.resources.list_changes.receiver_count() > 0 && !machine.is_unlisted() {
            let _ = self.resources.list_changes.send(ListChange::Changed(Arc::new(machine.summary())));
        }
    }

    fn read_events(self: &Arc<Self>, inner: &mut Inner, ticket: Ticket, ids: Vec<u64>) {
        let (this, log) = (self.clone(), self.log.clone());
        let read = move || {
            let mut found = Vec::<Json>::new();
            for events in ids.into_iter().flat_map(|id| log.pages(id - 1, id, Lines::Any)) {
                found.extend(events?.iter().filter_map(|event| serde_json::from_str(event.data).ok()));
            }
            std::io::Result::Ok(Json::of(&found))
        };
        self.spawn_awaited(inner, async move {
            let answer = tokio::task::spawn_blocking(read).await.map_err(Error::storage);
            this.answer(ticket, answer.and_then(|read| read.map_err(Error::storage)));
        });
    }

    fn serve(
        self: &Arc<Self>,
        inner: &mut Inner,
        id: RequestId,
        method: String,
        params: Json,
        sender_of: Option<PromptId>,
    ) {
        let session = Arc::downgrade(self);
        let sink: OutputSink = Arc::new(move |event| {
            if let Some(session) = session.upgrade() {
                session.report(Input::Terminal(event));
            }
        });
        let (server, work) = match inner.services.client_for(&method, &params, sender_of.as_ref()) {
            Some(peer) => (Some(peer.clone()), peer.call(&method, params.clone())),
            None => {
                let host = inner.services.host(&self.resources, &inner.machine, self.channels(&inner.machine));
                let (this, method, params) = (self.clone(), method.clone(), params.clone());
                let work = async move {
                    let sandbox = if method == method::WRITE_TEXT_FILE { this.sandbox().await } else { Ok(None) };
                    let read_only = sandbox.map_err(|error| error.to_rpc())?.map(|sandbox| sandbox.guarded());
                    host.call(&method, &params, read_only.unwrap_or_default(), sink).await
                };
                (None, work.boxed())
            }
        };
        let (this, request) = (self.clone(), id.clone());
        let task = self.resources.tasks.spawn(async move {
            let outcome = work.await;
            let (inner, by_host) = (&mut *this.inner.lock(), server.is_none());
            inner.services.served(&id, &method, &params, server, outcome.as_ref().ok());
            this.report_locked(inner, Input::Served { id, method: &method, by_host, outcome });
        });
        inner.services.serving(request, task.abort_handle());
    }

    /// Runs a shell command that the machine has admitted. Dropping the future aborts the command.
    pub fn run_shell(
        self: &Arc<Self>,
        caller: Caller,
        command: String,
    ) -> impl Future<Output = Result<ShellResult>> + use<> {
        let (this, (running, abort)) = (self.clone(), self.inner.lock().services.shells());
        let abort_on_drop = abort.clone().drop_guard();
        let ran = self.resources.tasks.run_to_end(running.track_future(async move {
            let show = |output: &str| this.report(Input::ShellOutput(&caller, output));
            let (workspaces, channels) = (&this.resources.workspaces, this.look(|machine| this.channels(machine)));
            let ran = run_shell(workspaces, &*channels, this.cwd(), &command, abort, show).await;
            this.report(Input::ShellEnded { caller: &caller, command: &command, result: ran.as_ref().ok() });
            ran
        }));
        async {
            let _abort_on_drop = abort_on_drop;
            ran.await
        }
    }
}
