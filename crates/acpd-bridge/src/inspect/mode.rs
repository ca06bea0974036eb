//! A change of mode that may also go into the agent's settings.

use super::Setting;
use crate::{Bridge, Caller, Choice, Choose, Result, Session};

impl Session {
    /// Switches to one of the modes that the session offers, and gives the mode that it was in. With `persist`, later
    /// sessions in its directory begin in that mode too.
    pub async fn set_mode(&self, caller: &Caller, mode: String, persist: bool) -> Result<Option<String>> {
        let options = self.view().options;
        options.check_mode(&mode)?;
        if persist {
            let inspector =
                Bridge(self.0.context.clone()).inspect(caller, Some(self.agent()), Some(self.cwd().into())).await?;
            inspector.persist(Setting::Mode(mode.clone())).await?;
        }
        self.choose(caller, Choose { choice: Choice::Mode(mode), persisted: persist }).await?;
        Ok(options.mode)
    }
}
