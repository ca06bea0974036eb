//! A kill or a full disk in the middle of the work loses no file. The work runs in a child: this program again.

use crate::worktrees::made;
use crate::world::{Files, World, assert_same, checkpoints_in, files_in};
use acpd_git::{Checkout, Error, Undo, Worktree};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

const FILES: &str = "for n in $(seq 300); do echo old $n >$n; done; chmod 600 299; seq 100000 >large";
const EDITS: &str = "for n in $(seq 200); do echo new $n >$n; echo $n >added$n; done; rm 299; echo small >large";

#[test]
#[ignore = "the other tests run it"]
fn child() {
    let root = PathBuf::from(std::env::var_os("WORLD").unwrap());
    let history =
        checkpoints_in(&root.join("data"), 1 << 30).history("one", Checkout::find(&root.join("repo")).unwrap());
    match &std::env::var("WORK").unwrap()[..] {
        "undo" => drop(history.undo(Undo::default()).unwrap()),
        "merge" => {
            std::fs::write(root.join("pid"), std::process::id().to_string()).unwrap();
            let worktree = Worktree::at(&root.join("worktrees/repo-t")).unwrap().unwrap();
            worktree.merge("work", None, None, |_| Ok(())).unwrap();
        }
        _ => history.begin(1, || true).unwrap(),
    }
}

fn start(world: &World, work: &str, limit: &str) -> Child {
    let script = format!("trap '' XFSZ; ulimit -f {limit}; exec \"$0\" --ignored --exact faults::child");
    let mut sh = Command::new("sh");
    sh.args(["-c", &script]).arg(std::env::current_exe().unwrap()).env("WORLD", &world.root).env("WORK", work);
    sh.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn kill_when(mut child: Child, mut is_time: impl FnMut() -> bool) {
    while !is_time() && child.try_wait().unwrap().is_none() {}
    child.kill().unwrap();
    child.wait().unwrap();
}

fn assert_whole(now: &Files, before: &Files, after: &Files) {
    for path in before.keys().chain(after.keys()) {
        assert!(now.get(path) == before.get(path) || now.get(path) == after.get(path), "{path:?}");
    }
}

#[test]
fn an_undo_that_is_killed_can_be_finished_or_taken_back() {
    let is_staging = |world: &World| {
        let mut names = std::fs::read_dir(&world.top).unwrap().flatten().map(|entry| entry.file_name());
        names.any(|name| name.to_string_lossy().starts_with(".acpd"))
    };
    let is_removing = |world: &World| !world.top.join("added1").exists();
    let is_replacing = |world: &World| world.read("1") == "old 1\n";
    let moments: [(&dyn Fn(&World) -> bool, bool); 4] =
        [(&is_staging, false), (&is_removing, false), (&is_replacing, false), (&is_removing, true)];
    for (moment, takes_it_back) in moments {
        let world = World::new(FILES);
        let before = world.files();
        world.turn(EDITS);
        let after = world.files();
        kill_when(start(&world, "undo", "unlimited"), || moment(&world));
        assert_whole(&world.files(), &before, &after);
        if takes_it_back {
            world.redo().unwrap();
            assert_same(&after, &world.files());
        }
        // The child may have finished before the signal came, and then there is nothing left to undo.
        let again = world.undo(Undo::default());
        assert_same(&before, &world.files());
        assert!(again.is_ok() || again.is_err_and(|error| error.to_string().contains("no changes")));
        world.redo().unwrap();
        assert_same(&after, &world.files());
    }
}

#[test]
fn an_undo_that_cannot_write_a_file_changes_none() {
    let world = World::new(FILES);
    let before = world.files();
    world.turn(EDITS);
    let after = world.files();
    assert!(!start(&world, "undo", "400").wait().unwrap().success());
    assert_same(&after, &world.files());
    world.undo(Undo::default()).unwrap();
    assert_same(&before, &world.files());
}

#[test]
fn a_checkpoint_that_is_killed_or_cannot_be_written_leaves_no_litter_and_the_next_one_works() {
    for limit in ["40", "unlimited"] {
        let world = World::new(FILES);
        let has_litter =
            || files_in(&world.root.join("data"), false).keys().any(|path| path.to_string_lossy().contains("tmp_"));
        if limit == "unlimited" {
            let packs = || world.try_sh("ls ../data/checkpoints/stores/*/objects/pack/*").status.success();
            kill_when(start(&world, "begin", limit), packs);
        } else {
            assert!(!start(&world, "begin", limit).wait().unwrap().success());
            assert!(!has_litter());
        }
        assert_eq!(world.round_trip(EDITS).len(), 402);
        world.checkpoints.shrink_to(1).unwrap();
        assert!(!has_litter());
    }
}

/// A worktree with work to merge, beside a checkout with staged, unstaged, untracked and ignored files of its own.
/// Also gives the checkout's files as the merge should leave them.
fn before_a_merge(theirs: &str) -> (World, Worktree, Files) {
    let world = World::new("for n in 1 2 3 4 5 own; do echo old $n >$n; done; echo .env >.gitignore; save");
    let edits = format!("for n in 1 2 3 4; do echo new $n >$n; done; rm 5; echo 1 >2added; {theirs}");
    let worktree = made(&world, "t", &edits);
    world.sh("echo 1 >later; save; echo staged >>own; git add own; echo unstaged >>own; echo mine | tee new .env");
    let (mut merged, work) = (world.files(), files_in(&worktree.path, false));
    merged.remove(&PathBuf::from("5"));
    merged.extend(work.into_iter().filter(|(path, _)| !path.ends_with("own")));
    (world, worktree, merged)
}

#[test]
fn a_merge_that_is_killed_loses_no_file_and_can_be_finished() {
    let hook = |name: &str| format!("cp ../strike .git/hooks/{name}");
    let while_writing = "git config filter.f.smudge \"$PWD/../strike; cat\"; echo '3 filter=f' >.git/info/attributes";
    // A killed daemon leaves its git running. A killed service or container takes both.
    for (moment, git_too) in [
        (hook("pre-commit"), true),
        (hook("post-commit"), true),
        (while_writing.into(), false),
        (while_writing.into(), true),
        (hook("post-merge"), true),
    ] {
        let (world, worktree, merged) = before_a_merge("");
        let (before, work, root) = (world.files(), files_in(&worktree.path, false), world.root.display());
        let victims = format!("$(cat {root}/pid){}", if git_too { " 0" } else { "" });
        let strike = format!("if mkdir {root}/struck 2>/dev/null; then kill -9 {victims}; fi");
        world.sh(&format!("printf '#!/bin/sh\\n%s\\n' '{strike}' >../strike; chmod +x ../strike; {moment}"));
        if !git_too {
            world.sh(&format!(
                "mkfifo ../done; cd .git/hooks; echo 'echo >{root}/done' >post-merge; chmod +x post-merge"
            ));
        }
        assert_eq!(start(&world, "merge", "unlimited").wait().unwrap().code(), None, "{moment}");
        if !git_too {
            world.sh("cat ../done");
            assert_same(&merged, &world.files());
        }
        assert_same(&work, &files_in(&worktree.path, false));
        // Git removes a file before it writes the new one. Both versions of that one are in commits.
        let mut now = world.files();
        now.entry("3".into()).or_insert_with(|| before[&PathBuf::from("3")].clone());
        assert_whole(&now, &before, &merged);

        world.sh("find .git -name index.lock -delete");
        if let Err(error) = worktree.merge("work", None, None, |_| Ok(())) {
            let Error::Conflict { files, .. } = error else { panic!("{moment}: {error}") };
            world.sh(&format!("git stash -q -u -- {}", files.join(" ")));
            worktree.merge("work", None, None, |_| Ok(())).unwrap();
        }
        assert_same(&merged, &world.files());
        assert_eq!(world.sh("git fsck --no-dangling; git status -s"), "MM own\n?? new\n");
    }
}

#[test]
fn a_full_disk_loses_no_file() {
    let disk = tempfile::tempdir().unwrap();
    let on_small_disk = |command: &str| {
        let script = format!("mount -t tmpfs -o size=8m none \"$TMPDIR\" && exec {command}");
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "--propagation", "private", "sh", "-c", &script]);
        unshare.arg(std::env::current_exe().unwrap()).env("TMPDIR", disk.path()).env("SMALL_DISK", "1").output()
    };
    if !on_small_disk("true").is_ok_and(|tried| tried.status.success()) {
        return eprintln!("skipped, since this user may not mount");
    }
    let ran = on_small_disk("\"$0\" --ignored --exact faults::with_less_and_less_missing").unwrap();
    let said = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && said.contains("1 passed"), "{said}");
}

/// Tries `work` with no room, and then with more and more until it succeeds. Each failure must change no file.
fn until_it_fits<T>(world: &World, others: &std::path::Path, work: impl Fn() -> Result<T, Error>) {
    let state = || (world.files(), files_in(others, false), world.sh("git rev-parse main; git ls-files -s"));
    let before = state();
    for free in (0..).map(|step| step * step * 8192) {
        world.sh(&format!("cat /dev/zero >../filler || truncate -s -{free} ../filler"));
        let outcome = work();
        world.sh("rm ../filler");
        match outcome {
            Ok(_) => return assert!(free > 0),
            Err(error) => assert!(state() == before && free < 6 << 20, "with {free} bytes: {error}"),
        }
    }
}

#[test]
#[ignore = "`a_full_disk_loses_no_file` runs it"]
fn with_less_and_less_missing() {
    std::env::var_os("SMALL_DISK").expect("this fills its disk");
    let (world, worktree, merged) = before_a_merge("seq 60000 >3");
    until_it_fits(&world, &worktree.path, || worktree.merge("work", None, None, |_| Ok(())));
    assert_same(&merged, &world.files());

    until_it_fits(&world, &worktree.path, || world.history().begin(1, || true));
    world.sh("echo small >3; rm 1; seq 20000 >added");
    until_it_fits(&world, &worktree.path, || world.history().end(1, || true));
    until_it_fits(&world, &worktree.path, || world.history().undo(Undo::default()));
    assert_same(&merged, &world.files());
}
