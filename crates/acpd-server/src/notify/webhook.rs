//! Posts to `--notify-url`.

use super::courier::{Courier, Parcel};
use super::decider::{Notice, Reason};
use super::message::Message;
use crate::outbound::Reach;
use crate::{App, NotifyFormat};
use reqwest::{Client, RequestBuilder};
use std::sync::Arc;
use tokio::sync::OnceCell;

pub(super) struct Webhook {
    app: App,
    url: String,
    client: OnceCell<Client>,
    courier: Courier,
}

impl Webhook {
    pub fn of(app: &App) -> Option<Arc<Self>> {
        let (url, courier) = (app.options.notify_url.clone()?, Courier::new(app.shutdown.clone()));
        Some(Arc::new(Webhook { app: app.clone(), url, client: OnceCell::new(), courier }))
    }

    pub fn tell(self: &Arc<Self>, notice: &Notice) {
        let message = Message::new(&self.app.url, notice, self.app.options.notify_details);
        self.courier.send("--notify-url".into(), notice.waiting.clone(), Post { webhook: self.clone(), message });
    }
}

struct Post {
    webhook: Arc<Webhook>,
    message: Message,
}

impl Parcel for Post {
    async fn request(&self) -> Result<Option<RequestBuilder>, String> {
        let Post { webhook, message } = self;
        let client = webhook.client.get_or_try_init(|| Reach::of_chosen(&webhook.url).client()).await?;
        let request = client.post(&webhook.url);
        Ok(Some(match webhook.app.options.notify_format {
            NotifyFormat::Json => request.json(message),
            NotifyFormat::Ntfy => for_ntfy(request, message),
        }))
    }
}

fn for_ntfy(request: RequestBuilder, message: &Message) -> RequestBuilder {
    let (tag, priority) = match message.event {
        Reason::Waiting => ("raised_hand", "high"),
        Reason::Finished => ("white_check_mark", "default"),
        Reason::Failed => ("warning", "default"),
        Reason::Limited => ("hourglass", "default"),
        Reason::Blocked => ("no_entry", "default"),
        Reason::Resumed => ("arrow_forward", "low"),
    };
    // Text from users and agents goes only in the body.
    let lines = [message.title.as_deref(), Some(&message.text), message.detail.as_deref()];
    request
        .header("Title", "acpd")
        .header("Click", &message.url)
        .header("Tags", tag)
        .header("Priority", priority)
        .body(lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}
