//! Every block of code in the README, CONTRIBUTING.md and `docs/` is run or parsed.
//!
//! A shell block runs in a scratch home beside a daemon, where `ID` is a session. Each `acpd` command in it is real,
//! or only parsed if it reaches out of that home. Other programs are stand-ins, and must be listed here or be scripts
//! of this repository.

use crate::{Ran, run};
use acpd_testkit::{Daemon, DaemonBuilder, acpd_binary, within};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

const PROGRAMS: &str = "acpd acpx cargo cat chmod cp curl docker git grep head id install jq launchctl loginctl mkdir \
                        rustup seq sqlite3 ssh sudo systemctl tail tailscale tar xargs";
/// Pictures and samples, and what other programs read. Rustdoc compiles the Rust, and the `recipes` suite runs nginx.
/// A `bash` block needs git and bubblewrap, so the `sandbox` suite runs it.
const NOT_OURS: [&str; 8] = ["bash", "text", "rust", "ini", "nginx", "lua", "elisp", "http"];

struct Block {
    place: String,
    language: String,
    code: String,
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn blocks() -> Vec<Block> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| repository().join(name)));
    let mut blocks = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|end| end == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let mut lines = text.lines().zip(1..);
        let fence = |line: &str| line.trim_start().strip_prefix("```").map(str::to_owned);
        while let Some((language, number)) = lines.find_map(|(line, number)| Some((fence(line)?, number))) {
            let code = lines.by_ref().take_while(|(line, _)| fence(line).is_none());
            let code = code.map(|(line, _)| format!("{line}\n")).collect();
            blocks.push(Block { place: format!("{}:{number}", page.file_name().unwrap().display()), language, code });
        }
    }
    blocks
}

fn blocks_in(language: &str) -> Vec<Block> {
    let found = Vec::from_iter(blocks().into_iter().filter(|block| block.language == language));
    assert!(!found.is_empty());
    found
}

/// With the directories that the examples take for granted.
fn home() -> DaemonBuilder {
    Daemon::builder().file("home/src/other/.keep", "").file("home/src/app/.keep", "")
}

/// Gives each call that the block made, and whether it stayed within the scratch directory.
async fn run_in_shell(block: &Block) -> Result<Vec<(bool, Vec<String>)>, String> {
    let (mut daemon, mut code) = (home().stopped(), block.code.clone());
    if block.code.contains("acpd ") {
        daemon.start_again().await;
        let session = run(&daemon, &["prompt", "--detach", "echo hello"]).await.ok();
        code = code.replace(" ID", &format!(" {}", session.trim()));
    }
    let is_script = |word: &&str| {
        let file = fs::metadata(repository().join(word));
        !word.starts_with('/')
            && !word.contains("..")
            && file.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 != 0)
    };
    let scripts = block.code.split_whitespace().filter(is_script).map(|script| daemon.workspace.join(script));
    for link in scripts.chain(PROGRAMS.split_whitespace().map(|name| daemon.root.join("bin").join(name))) {
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        let _ = symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/stand-in"), link);
    }
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-euc", &code]).current_dir(&daemon.workspace).env_clear().kill_on_drop(true);
    shell.envs(daemon.command(&[]).as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.envs([("PATH", daemon.root.join("bin")), ("ROOT", daemon.root.clone()), ("REAL_ACPD", acpd_binary())]);
    shell.envs([("DATA", daemon.data.clone()), ("BACKUP", daemon.root.join("backup"))]);
    let ran = Ran::from(within(&block.place, shell.stdin(std::process::Stdio::null()).output()).await.unwrap());
    // The shell goes on after a failure in a pipe or before `&&`.
    if ran.code != 0 || ran.stderr.contains("not found") || ran.stderr.contains("acpd: ") {
        return Err(ran.stdout + &ran.stderr);
    }
    let calls = fs::read_to_string(daemon.root.join("calls")).unwrap_or_default();
    let calls = calls.replace(daemon.root.to_str().unwrap(), "$ROOT");
    let words = |call: &str| Vec::from_iter(call.split_terminator('\x1f').map(String::from));
    Ok(calls.split_terminator('\x1e').map(words).map(|words| (words[0] == "yes", words[1..].to_vec())).collect())
}

fn parse(arguments: &[&str]) -> Result<(), String> {
    match acpd::command_line().try_get_matches_from([&["acpd"], arguments].concat()) {
        Err(error) if error.use_stderr() => Err(error.to_string()),
        _ => Ok(()),
    }
}

/// On loopback, and without starting the agent.
async fn serve(arguments: &[&str]) -> Result<(), String> {
    let (flags, agent) = arguments.split_at(arguments.iter().position(|word| *word == "--").unwrap_or(arguments.len()));
    let builder =
        home().without("--token").args(flags).args(["--hostname", "127.0.0.1", "--port", "0", "--no-preheat"]);
    start(builder.agent_command(agent.get(1..).unwrap_or_default())).await
}

async fn start(builder: DaemonBuilder) -> Result<(), String> {
    // An example with `--acme-domain` must not call a real authority.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let builder = builder.args(["--acme-directory", &format!("https://{}/", silent.local_addr().unwrap())]);
    builder.stopped().try_start_again().await.map_err(|failure| failure.stderr)
}

fn cargo(arguments: &[&str]) -> Result<(), String> {
    if let (["run", ..], Some(at)) = (arguments, arguments.iter().position(|word| *word == "--"))
        && !arguments.contains(&"--example")
    {
        return parse(&arguments[at + 1..]);
    }
    let manifest = fs::read_to_string(repository().join("crates/acpd-testkit/Cargo.toml")).unwrap();
    arguments.windows(2).try_for_each(|pair| {
        let exists = match pair {
            ["--test", suite] => {
                repository().join("crates/acpd-testkit/tests").join(suite).exists()
                    || manifest.contains(&format!("name = \"{suite}\""))
            }
            // The checkout need not be named `acpd`.
            ["--path" | "--manifest-path", path] => repository().join(path.trim_start_matches("../acpd/")).exists(),
            _ => true,
        };
        exists.then_some(()).ok_or(format!("there is no {pair:?}"))
    })
}

async fn check(block: &Block) -> Result<(), String> {
    for (is_contained, words) in run_in_shell(block).await? {
        match Vec::from_iter(words.iter().map(String::as_str)).as_slice() {
            ["acpd", "serve", arguments @ ..] if is_contained => serve(arguments).await?,
            ["acpd", arguments @ ..] | ["docker", "exec", _, "acpd", arguments @ ..] => parse(arguments)?,
            ["cargo", arguments @ ..] => cargo(arguments)?,
            _ => {}
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_shell_block_runs() {
    let mut faults = String::new();
    for block in blocks_in("sh") {
        faults.extend(check(&block).await.err().map(|fault| format!("{}: {fault}\n", block.place)));
    }
    assert!(faults.is_empty(), "{faults}");
}

#[tokio::test]
async fn a_block_with_a_fault_is_caught() {
    for code in [
        "acpd ls --evry",
        "acpd export nobody | cat",
        "acpd serve --agent claud",
        "acpd connect https://dev.example.com --token-flie a",
        "cargo test --test absent",
        "interop/absent",
        "unlisted && acpd ls",
    ] {
        let block = Block { place: code.into(), language: "sh".into(), code: code.into() };
        assert!(check(&block).await.is_err(), "{code}");
    }
}

#[tokio::test]
async fn every_configuration_starts_a_daemon() {
    for Block { place, code, .. } in blocks_in("toml").iter().filter(|block| !block.code.contains("[dependencies]")) {
        let builder = home().without("--workspace").agent_command(&[]).config(code);
        assert_eq!(start(builder.args(["--hostname", "127.0.0.1", "--no-preheat"])).await, Ok(()), "{place}");
    }
}

#[test]
fn no_other_block_goes_unchecked() {
    for Block { place, language, code } in blocks() {
        match language.split(',').next().unwrap() {
            "sh" | "toml" => {}
            "json" => {
                let values = serde_json::Deserializer::from_str(&code).into_iter::<serde_json::Value>();
                values.for_each(|value| assert!(value.is_ok(), "{place}: {value:?}"));
            }
            other => assert!(NOT_OURS.contains(&other), "{place}: nothing checks a block of {other:?}"),
        }
    }
}

#[test]
fn every_path_in_the_guide_for_contributors_exists() {
    let guide = fs::read_to_string(repository().join("CONTRIBUTING.md")).unwrap();
    let quoted = guide.split('`').skip(1).step_by(2).filter_map(|code| code.split(' ').next());
    let paths = Vec::from_iter(quoted.filter(|word| word.find('/') > Some(0)));
    assert!(paths.len() > 10);
    paths.iter().for_each(|path| assert!(repository().join(path).exists(), "{path}"));
}
