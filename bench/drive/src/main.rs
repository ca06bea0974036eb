//! Load client for a server on 127.0.0.1 that fronts script-agent. Prints one JSON line.

mod client;
mod meter;
mod scenarios;
mod sys;
mod tally;
mod wire;

use client::{Client, Dialect};
use serde_json::json;
use std::collections::HashMap;

const USAGE: &str = "\
usage: drive DIALECT SCENARIO [--port P] [--pid SERVER_PID] [--cwd DIR] [--base PATH] [--token T] [OPTIONS] [-- AGENT...]
dialects:  acp-http | acp-ws | rest | stdio (runs AGENT itself)
scenarios, with their options' defaults:
  ready                                  one session, one echo
  flood     --count 200000 --bytes 64    also --subscribers 1
  mix       --count 100000 --recording FILE
  pace      --count 2000 --rate 1000     also --subscribers 1
  rtt       --count 1000 --vote 0        stops early after 2 s
  sessions  --sessions 200 --count 150 --rate 50
  stall     --count 48829 --bytes 4096 --seconds 4
  big       --bytes 15000000
  transport --count 200000 --bytes 64 --http 1    also --ca FILE, for TLS
  history   --count 100000
  neighbour --count 1000000              also --quiet-cwd DIR, for another agent process
  idle      --count 1000 --seconds 16
  churn     --count 1000
  create    --count 1000
  listing   --acpd acpd                  after `create`
  files                                  in the tree that compare.py makes";

pub struct Options(HashMap<String, String>);

impl Options {
    pub fn text(&self, name: &str, default: &str) -> String {
        self.0.get(name).map_or(default, String::as_str).to_owned()
    }

    pub fn number(&self, name: &str, default: u64) -> u64 {
        self.0.get(name).map_or(default, |v| v.parse().unwrap_or_else(|_| usage()))
    }
}

fn usage() -> ! {
    eprintln!("{USAGE}");
    std::process::exit(2)
}

fn main() {
    let mut args = std::env::args().skip(1);
    let (Some(dialect_name), Some(scenario)) = (args.next(), args.next()) else { usage() };
    let mut options = Options(HashMap::new());
    while let Some(flag) = args.next().filter(|a| a != "--") {
        let (Some(name), Some(value)) = (flag.strip_prefix("--"), args.next()) else { usage() };
        options.0.insert(name.into(), value);
    }
    let dialect = match dialect_name.as_str() {
        "stdio" => Dialect::Stdio,
        "acp-http" => Dialect::AcpHttp,
        "acp-ws" => Dialect::AcpWs,
        "rest" => Dialect::Rest,
        _ => usage(),
    };
    let run = scenarios::by_name(&scenario).unwrap_or_else(|| usage());
    let port = options.number("port", 0) as u16;
    if port == 0 && dialect != Dialect::Stdio {
        usage();
    }
    let cwd = options.text("cwd", &std::env::current_dir().unwrap_or_default().to_string_lossy());
    let mut client = Client::new(dialect, port, cwd, args.collect());
    client.base = options.text("base", "");
    client.authorization.extend(options.0.get("token").map(|token| format!("Authorization: Bearer {token}\r\n")));
    let mut report = run(&mut client, &options).unwrap_or_else(|error| json!({"ok": false, "error": error}));
    report["dialect"] = json!(dialect_name);
    report["scenario"] = json!(scenario);
    report["notes"] = json!(client.notes);
    client.disconnect();
    println!("{report}");
}
