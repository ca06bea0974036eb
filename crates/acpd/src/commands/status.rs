//! `acpd status`.

use super::list::{ahead_of, state_of};
use super::remote::Finder;
use crate::locate::Target;
use crate::text::{age, items, print, safe_json, safe_line, str_of};
use acpd_client::Error;
use acpd_wire::Summary;
use acpd_wire::extension::ListSessions;
use reqwest::Method;
use std::time::Duration;

const PAGE: usize = 200;
const NAMED_SESSIONS: usize = 10;
/// The status is wanted most when the daemon is in trouble, so it does not wait long for the sessions.
const TIME_TO_LIST: Duration = Duration::from_secs(3);

/// Show how the daemon is doing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd status\n  acpd status --json --url https://dev.example.com")]
pub struct Status {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<()> {
        let finder = Finder::new(&self.target, None)?;
        let endpoint = finder.endpoint()?;
        let status = endpoint.call(Method::GET, "/acpd/status", None).await?;
        if self.json {
            return Ok(print(safe_json(&status))?);
        }
        let me = endpoint.call(Method::GET, "/acpd/me", None).await?;
        let started = match str_of(&status["startedAt"]).parse().map(jiff::Timestamp::as_millisecond).map(age) {
            Ok(age) if age != "now" => format!("{age} ago"),
            _ => "just now".into(),
        };
        let is_owner = endpoint.socket.is_some() && endpoint.token.is_none();
        let nameless = if is_owner { "the owner" } else { "the shared token" };
        let (version, url, stats) = (str_of(&status["version"]), str_of(&status["url"]), &status["stats"]);
        let is_hub = status["isHub"] == true;
        let mut rows = vec![
            (
                if is_hub { "Hub" } else { "Daemon" },
                format!("acpd {version} at {url}, pid {}, started {started}", status["pid"]),
            ),
            ("You", format!("{} ({})", me["name"].as_str().unwrap_or(nameless), str_of(&me["role"]))),
        ];
        if is_hub {
            let [all, online, here] = ["hosts", "hostsOnline", "tunnelsHere"].map(|key| &status[key]);
            rows.push(("Hosts", format!("{online} of {all} online, {here} at this replica")));
            rows.push(("Database", str_of(&status["database"]).into()));
            return print_rows(&rows);
        }
        rows.extend(status.get("hub").map(|link| ("Hub", hub_link(link))));
        rows.extend(items(&status["workspaces"]).iter().map(|path| ("Workspace", str_of(path).into())));
        rows.extend(items(&status["agentStatuses"]).iter().map(|agent| {
            let failure = agent["failure"].as_str().map(|cause| format!(", last failure: {cause}")).unwrap_or_default();
            ("Agent", format!("{}: {} running{failure}", str_of(&agent["name"]), agent["processes"]))
        }));
        let counts = stats["sessions"].as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
        let counts = Vec::from_iter(counts.map(|(state, count)| format!("{count} {state}")));
        rows.push(("Sessions", if counts.is_empty() { "none in memory".into() } else { counts.join(", ") }));
        let mut limited = Vec::new();
        // A daemon may serve no `/acp`, and the rest of its status still holds.
        let _ = tokio::time::timeout(TIME_TO_LIST, find_limited(&finder, &mut limited)).await;
        rows.extend(
            limited.iter().take(NAMED_SESSIONS).map(|session| {
                ("Limited", format!("{} ({}): {}", session.session_id, session.agent, ahead_of(session)))
            }),
        );
        if limited.len() > NAMED_SESSIONS {
            rows.push(("Limited", "and more, which `acpd ls` shows".into()));
        }
        rows.extend(status["restartError"].as_str().map(|cause| ("Restart", format!("failed: {cause}"))));
        print_rows(&rows)
    }
}

fn print_rows(rows: &[(&str, String)]) -> anyhow::Result<()> {
    Ok(rows.iter().try_for_each(|(label, text)| print(format_args!("{label:<11}{}", safe_line(text))))?)
}

/// The state of a daemon's link to its hub.
pub fn hub_link(link: &serde_json::Value) -> String {
    let [url, name, role] = ["url", "name", "role"].map(|key| str_of(&link[key]));
    let since = crate::text::time(&link["sinceMs"]).unwrap_or_default();
    match (link["connected"] == true, link["error"].as_str()) {
        (true, _) => format!("connected to {url} as {name} (at most {role}) since {since}"),
        (false, None) => format!("connecting to {url} as {name}"),
        (false, Some(cause)) => format!("not connected to {url} as {name} since {since}: {cause}"),
    }
}

/// Adds the sessions that a usage limit has stopped, or whose prompts it holds.
async fn find_limited(finder: &Finder, found: &mut Vec<Summary>) -> Result<(), Error> {
    let mut client = finder.connect().await?;
    let mut query = ListSessions { archived: Some(false), limit: Some(PAGE), ..ListSessions::default() };
    loop {
        let page = client.call_typed(&query).await?;
        found.extend(page.sessions.into_iter().filter(|it| it.held_until.is_some() || state_of(it) == "limited"));
        query.cursor = page.next_cursor;
        if query.cursor.is_none() || found.len() > NAMED_SESSIONS {
            return Ok(());
        }
    }
}
