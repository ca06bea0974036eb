//! Times checkpoints beside `git status`, and measures a store after 1,000 turns.

use acpd_git::{Checkout, Checkpoints, History, Limits};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TIMED_TURNS: u64 = 15;
const STORED_TURNS: u64 = 1000;

fn git(top: &Path, words: &str) -> Result<()> {
    let mut git = Command::new("git");
    git.args("-c user.name=A -c user.email=a@example.com -c gc.auto=0".split(' ')).args(words.split(' '));
    let output = git.current_dir(top).env("GIT_CONFIG_GLOBAL", "/dev/null").output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

fn file(top: &Path, number: u64) -> PathBuf {
    top.join(format!("package-{}/module-{}/file-{number}.rs", number / 1000, number / 25 % 40))
}

/// The files have about 1.3 KB each, 25 to a directory.
fn make_repository(top: &Path, files: u64) -> Result<()> {
    let mut import = Vec::from(*b"commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n");
    for number in 0..files {
        let text: String =
            (0..40).map(|line| format!("let value_{line} = compute({});\n", number * 7919 + line)).collect();
        write!(import, "M 100644 inline {}\ndata {}\n{text}", file("".as_ref(), number).display(), text.len())?;
    }
    std::fs::create_dir(top)?;
    git(top, "init -q -b main")?;
    let stream = top.with_extension("import");
    std::fs::write(&stream, import)?;
    Command::new("git")
        .args(["fast-import", "--quiet"])
        .current_dir(top)
        .stdin(std::fs::File::open(stream)?)
        .status()?;
    git(top, "reset -q --hard")?;
    // Git reads again whatever was written in the same second as its index.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    git(top, "status")
}

fn millis<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64() * 1000.0)
}

/// Gives the times of the checkpoints before and after a turn that adds one line.
fn turn(history: &History, top: &Path, files: u64, number: u64) -> Result<[f64; 2]> {
    let before = millis(|| Ok(history.begin(number, || true)?))?;
    writeln!(std::fs::File::options().append(true).open(file(top, number * 7919 % files))?, "// turn {number}")?;
    let mut added = 0;
    let after = millis(|| Ok(history.end(number, || true).map(|totals| added = totals.added)?))?;
    history.tidy()?;
    if added == 1 { Ok([before, after]) } else { Err(format!("turn {number} added {added} lines").into()) }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    println!(
        "| Files | `git status` | Target | Copy, once | First | Before a turn | After it | Store at first | After 1,000 turns |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for files in [1000, 100_000] {
        let scratch = tempfile::tempdir()?;
        let root = scratch.path().canonicalize()?;
        let top = root.join("repository");
        make_repository(&top, files)?;
        let limits = Limits { max_file_bytes: 10 << 20, max_store_bytes: 2 << 30, private: Vec::new() };
        let checkpoints = Checkpoints::new(root.join("checkpoints"), root.join("kept"), limits);
        let checkout = Checkout::find(&top).ok_or("there is no repository")?;
        let copy = millis(|| Ok(checkpoints.prepare(&checkout)?))?;
        let history = checkpoints.history("bench", checkout);
        let [first, _] = turn(&history, &top, files, 1)?;
        let (at_first, mut times) = (checkpoints.bytes(), [const { Vec::new() }; 3]);
        let turns =
            if std::env::args().any(|flag| flag == "--quick") && files > 1000 { 1 + TIMED_TURNS } else { STORED_TURNS };
        for number in 2..=turns {
            let [before, after] = turn(&history, &top, files, number)?;
            if number <= 1 + TIMED_TURNS {
                let status = millis(|| git(&top, "--no-optional-locks status --porcelain"))?;
                times.iter_mut().zip([status, before, after]).for_each(|(times, time)| times.push(time));
            }
        }
        let ([status, before, after], size) = (times.map(median), |bytes| format!("{:.1} MB", bytes as f64 / 1e6));
        let at_last = if turns == STORED_TURNS { size(checkpoints.bytes()) } else { "not run".into() };
        let times =
            [status, 1.5 * status + 10.0, copy, first, before, after].map(|time| format!("{time:.1} ms")).join(" | ");
        println!("| {files} | {times} | {} | {at_last} |", size(at_first));
    }
    let outside = tempfile::tempdir()?;
    let look = |_| millis(|| Checkout::find(outside.path()).map_or(Ok(()), |_| Err("there is a repository".into())));
    let look = median((0..TIMED_TURNS).map(look).collect::<Result<_>>()?);
    println!("\nOutside a repository, the look for one takes {:.1} µs.", look * 1000.0);
    Ok(())
}
