//! Takes the official Rust client through the steps of `../clients.test.ts`, and prints each one that passes.

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, CloseSessionRequest, ContentBlock, ContentChunk, InitializeRequest, LoadSessionRequest,
    NewSessionRequest, PromptRequest, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionId, SessionNotification, SessionUpdate, StopReason, TextContent,
};
use agent_client_protocol::{Agent, Client, Error, on_receive_notification, on_receive_request};
use agent_client_protocol_http::HttpClient;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use std::env;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

struct Peer {
    agent: ConnectionTo<Agent>,
    /// The text of each message chunk. The client handles messages in the order of their arrival.
    chunks: UnboundedReceiver<String>,
}

impl Peer {
    fn received(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.chunks.try_recv().ok()).collect()
    }

    /// The chunks that preceded the turn's end.
    async fn say(&mut self, session: &SessionId, text: &str) -> Result<Vec<String>, Error> {
        let ended = self.agent.send_request(prompt(session, text)).block_task().await?;
        assert_eq!(ended.stop_reason, StopReason::EndTurn);
        Ok(self.received())
    }

    async fn close(&self, session: &SessionId) -> Result<(), Error> {
        self.agent.send_request(CloseSessionRequest::new(session.clone())).block_task().await.map(drop)
    }
}

fn prompt(session: &SessionId, text: &str) -> PromptRequest {
    PromptRequest::new(session.clone(), vec![ContentBlock::Text(TextContent::new(text))])
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

async fn connected(steps: impl AsyncFnOnce(Peer) -> Result<(), Error>) -> Result<(), Error> {
    let bearer = format!("Bearer {}", variable("ACPD_TOKEN")).parse().map_err(Error::into_internal_error)?;
    let transport = HttpClient::builder(variable("ACP_URL"))
        .configure_http(|http| http.no_proxy().default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)])))
        .build()
        .map_err(Error::into_internal_error)?;
    let (sender, chunks) = unbounded_channel();
    Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                if let SessionUpdate::AgentMessageChunk(ContentChunk { content: ContentBlock::Text(chunk), .. }) =
                    notification.update
                {
                    sender.send(chunk.text).ok();
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let choice = SelectedPermissionOutcome::new(request.options[0].option_id.clone());
                responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Selected(choice)))
            },
            on_receive_request!(),
        )
        .connect_with(transport, async |agent: ConnectionTo<Agent>| {
            let offered = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
            assert_eq!(offered.protocol_version, ProtocolVersion::V1);
            assert!(offered.agent_capabilities.load_session);
            assert!(offered.agent_capabilities.session_capabilities.close.is_some());
            steps(Peer { agent, chunks }).await
        })
        .await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let cwd = env::current_dir().map_err(Error::into_internal_error)?;
    connected(async |mut first| {
        println!("initialize");

        let session = first.agent.send_request(NewSessionRequest::new(&cwd)).block_task().await?.session_id;
        println!("new");

        assert_eq!(first.say(&session, "echo hello").await?, ["hello"]);
        println!("prompt");

        assert!(first.say(&session, "ask").await?.concat().contains(r#""optionId":"allow""#));
        println!("permission");

        let turn = first.agent.send_request(prompt(&session, "echo started ;; hang"));
        assert_eq!(first.chunks.recv().await.as_deref(), Some("started"));
        first.agent.send_notification(CancelNotification::new(session.clone()))?;
        assert_eq!(turn.block_task().await?.stop_reason, StopReason::Cancelled);
        println!("cancel");

        let history = first.say(&session, &variable("LONG_PROMPT")).await?;
        assert_eq!(history, Vec::from_iter((0..2000).map(|number| number.to_string())));
        connected(async |mut second| {
            second.agent.send_request(LoadSessionRequest::new(session.clone(), &cwd)).block_task().await?;
            assert_eq!(second.received()[3..], history);
            assert_eq!(second.say(&session, "echo live").await?, ["live"]);
            println!("load");
            second.close(&session).await
        })
        .await?;

        assert_eq!(first.say(&session, "echo open").await?, ["live", "open"]);
        first.close(&session).await?;
        println!("close");
        Ok(())
    })
    .await
}
