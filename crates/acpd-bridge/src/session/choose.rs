//! Changes of a session's mode, model and other options, one at a time.

use super::machine::Chooser;
use super::{Choice, Session, detached};
use crate::log::kind;
use crate::{Action, Caller, Error, Limit, Result};
use acpd_wire::Json;
use serde_json::json;

/// Changes of mode or model that may wait in one session.
const MAX_PENDING_CHOICES: usize = 64;

/// A change of mode, model or another option.
#[derive(Clone, Debug)]
pub struct Choose {
    /// What to change.
    pub choice: Choice,
    /// The caller also writes it to the agent's settings; the event says so.
    pub persisted: bool,
}

impl From<Choice> for Choose {
    fn from(choice: Choice) -> Self {
        Choose { choice, persisted: false }
    }
}

impl Session {
    /// Makes the change and tells every client; gives the agent's result. Changes happen in the order of the
    /// calls, and before any later prompt, whether or not the future is polled.
    pub fn choose<C: Into<Choose>>(
        &self,
        caller: &Caller,
        choose: C,
    ) -> impl Future<Output = Result<Json>> + Send + use<C> {
        let started = self.start_choice(caller, choose.into());
        async { started?.await }
    }

    /// Switches to a mode that a set-up asks for, unless the session is in it.
    pub(crate) async fn enter_mode(&self, caller: &Caller, mode: Option<String>) -> Result<()> {
        let Some(mode) = mode.filter(|mode| self.0.peek(|machine| machine.state.options.mode.as_ref() != Some(mode)))
        else {
            return Ok(());
        };
        self.0.peek(|machine| machine.state.options.check_mode(&mode))?;
        self.choose(caller, Choice::Mode(mode)).await.map(drop)
    }

    fn start_choice(
        &self,
        caller: &Caller,
        Choose { choice, persisted }: Choose,
    ) -> Result<impl Future<Output = Result<Json>> + use<>> {
        self.permit(caller, Action::Configure)?;
        choice.check()?;
        if self.0.context.guards_the_vote() && self.0.peek(|machine| machine.stops_asking(&choice)) {
            self.authorize(caller, Action::BypassVote)?;
        }
        let (done, finished) = tokio::sync::oneshot::channel::<()>();
        let earlier = self.0.step_with(|inner| {
            if inner.machine.choices_pending >= MAX_PENDING_CHOICES {
                return Err(Error::LimitReached { limit: Limit::Choices, max: MAX_PENDING_CHOICES });
            }
            inner.machine.choices_pending += 1;
            Ok(inner.last_choice.replace(finished))
        })?;
        let (session, chooser) =
            (self.0.clone(), Chooser { client: caller.client.as_deref().map(Into::into), persisted });
        Ok(detached(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let made = async {
                let awake = session.wake().await?;
                let options = session.step(|machine| {
                    machine.chooser = chooser.clone();
                    machine.state.options.clone()
                });
                let made = session.request_choice(&awake.instance, &awake.agent_id, &choice, &options).await;
                // An agent may take modes that it does not list, so the list only explains its refusal.
                match (&made, &choice) {
                    (Err(Error::Agent(_)), Choice::Mode(mode))
                        if let Err(unlisted @ Error::ModeNotOffered { .. }) = options.check_mode(mode) =>
                    {
                        Err(unlisted)
                    }
                    _ => made,
                }
            };
            let made = made.await;
            session.step(|machine| {
                match (&made, machine.state.options.model_in(&choice)) {
                    (Ok((choice, result)), _) => {
                        machine.change_options(None, |options| options.accept(choice.clone(), result))
                    }
                    (Err(error), Some(model)) => {
                        let data = json!({"requestedModelId": model, "error": error.to_string()});
                        machine.emit(kind::MODEL_SWITCH_FAILED, chooser.client.as_deref(), data);
                    }
                    (Err(_), None) => {}
                }
                machine.chooser = Chooser::default();
                machine.choices_pending -= 1;
                machine.advance();
            });
            drop(done);
            let (_, result) = made?;
            // ACP answers this method with the whole list, and the agent may have been asked through another.
            Ok(match (&choice, result.fields()) {
                (Choice::Config { .. }, fields) if fields.raw("configOptions").is_none() => {
                    let list = session.peek(|machine| machine.state.options.config_options.clone());
                    fields.with("configOptions", list.unwrap_or_default()).into()
                }
                _ => result,
            })
        }))
    }
}
