//! `acpd audit`.

use crate::locate::{Found, Target};
use crate::text::{encoded, items, note, print, print_rows, safe_json, safe_line, time};
use reqwest::Method;
use serde_json::{Value, json};

const PAGE: usize = 1000;
const HEADING: [&str; 5] = ["TIME", "KIND", "WHO", "SESSION", "DETAIL"];

/// Show who prompted, voted, decided, was refused or changed a token, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd audit --json | grep refusal")]
pub struct Audit {
    /// Only the records of this session; the start of its id is enough
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Audit {
    pub async fn run(self) -> anyhow::Result<()> {
        match self.target.find()? {
            Found::Running(daemon) => {
                let filter = self.session.as_ref().map(|id| format!("&session={}", encoded(id))).unwrap_or_default();
                self.print_pages(async |after| {
                    daemon.call(Method::GET, &format!("/acpd/audit?after={after}&limit={PAGE}{filter}"), None).await
                })
                .await
            }
            Found::Stopped(dir) => {
                let (_lock, catalog) = dir.open_existing()?;
                self.print_pages(async |after| {
                    let page = catalog.audit_trail(self.session.as_deref(), after, PAGE).await?;
                    let (numbers, records): (Vec<_>, Vec<_>) = page.into_iter().unzip();
                    Ok(json!({"records": records, "last": numbers.last()}))
                })
                .await
            }
        }
    }

    async fn print_pages(&self, page_after: impl AsyncFn(u64) -> anyhow::Result<Value>) -> anyhow::Result<()> {
        let (mut last, mut widths) = (Some(0), [0; 5]);
        while let Some(after) = last {
            let page = page_after(after).await?;
            let records = items(&page["records"]);
            if self.json {
                records.iter().try_for_each(|record| print(safe_json(record)))?;
            } else {
                let heading = (after == 0 && !records.is_empty()).then(|| HEADING.map(String::from));
                print_rows(&Vec::from_iter(heading.into_iter().chain(records.iter().map(cells))), &mut widths)?;
            }
            last = page["last"].as_u64();
            if let Some(id) = self.session.as_ref().filter(|_| after == 0 && records.is_empty()) {
                note(format_args!("acpd: the audit trail has no session whose id begins with {id:?}"));
            }
        }
        Ok(())
    }
}

/// Stands for the name of a caller who has none, by how they were let in.
pub fn nameless(via: &Value) -> &'static str {
    match via.as_str() {
        Some("socket") => "(owner)",
        Some("socketLink") => "(owner-browser)",
        Some("token") => "(shared)",
        Some("noAuth") => "(anyone)",
        _ => "-",
    }
}

fn cells(record: &Value) -> [String; 5] {
    let [kind, session] = ["kind", "session"].map(|key| record[key].as_str().unwrap_or("-"));
    let person = record["person"].as_str().unwrap_or(nameless(&record["via"]));
    let (time, detail) = (time(&record["atMs"]).unwrap_or_default(), record["detail"].to_string());
    [&time, kind, person, session, &detail].map(safe_line)
}
