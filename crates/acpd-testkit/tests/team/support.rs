pub use acpd_testkit::push::{browser_of, unwatched};
use acpd_testkit::{Daemon, Endpoint, within};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Output;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// The holder of a new named token.
pub async fn person(daemon: &Endpoint, name: &str, role: &str) -> Endpoint {
    let made = daemon.post("/acpd/tokens", json!({"name": name, "role": role})).await.expect(201);
    daemon.over(acpd_testkit::Transport::Http1).with_token(made["token"].as_str().unwrap())
}

/// The code in a link that `_acpd/share/create` or `acpd share` gave.
pub fn code_in(url: &str) -> Value {
    json!({"code": url.split_once("#code=").unwrap().1.split('&').next()})
}

/// Whoever opens the link that `_acpd/share/create` gave.
pub async fn guest(daemon: &Endpoint, link: &Value) -> Endpoint {
    let code = code_in(link["url"].as_str().unwrap());
    daemon.with_token(daemon.without_token().post("/acpd/sign-in", code).await.expect(200)["token"].as_str().unwrap())
}

#[track_caller]
pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn complaint(output: Output) -> String {
    assert!(!output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

/// A command that is told neither the daemon's address nor its token.
pub async fn run_bare(daemon: &Daemon, args: &[&str]) -> Output {
    within("a command", daemon.command(args).env_remove("ACPD_URL").env_remove("ACPD_TOKEN").output()).await.unwrap()
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

pub async fn audit_trail(daemon: &Endpoint, kind: &str) -> Vec<Value> {
    let page = daemon.get("/acpd/audit").await.expect(200);
    page["records"].as_array().unwrap().iter().filter(|record| record["kind"] == kind).cloned().collect()
}

/// The value of a series on `/metrics`.
pub async fn metric(daemon: &Endpoint, series: &str) -> f64 {
    let page = daemon.get("/metrics").await.text;
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

/// All that comes until the daemon closes the socket.
pub async fn until_closed(mut socket: TcpStream) -> String {
    let mut answer = Vec::new();
    let _ = within("the daemon to close a socket", socket.read_to_end(&mut answer)).await;
    String::from_utf8_lossy(&answer).into_owned()
}

pub fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .filter(|path| path.is_file())
        .collect()
}
