//! A kill or a full disk in the middle of the work loses no file. The work runs in a child: this program again.

use crate::world::{Files, World, assert_same, checkpoints_in, files_in};
use acpd_git::{Checkout, Undo};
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
