//! What undo keeps, and when it refuses.

use crate::world::{FORCE, World, assert_same};
use acpd_git::{Checkout, Error, Undo};

fn from(turn: u64) -> Undo {
    Undo { from: Some(turn), ..Undo::default() }
}

#[test]
fn edits_between_and_after_turns_are_not_the_turns_and_are_kept() {
    let world = World::new("seq 40 >a; save");
    world.turn("sed -i 's/^1$/first/' a");
    world.sh("sed -i 's/^20$/mine/' a; echo mine >own");
    world.turn("sed -i 's/^40$/second/' a");
    world.sh("sed -i 's/^10$/later/' a; chmod 640 a");
    let patch = String::from_utf8(world.history().patch(None, None, 1 << 20).unwrap()).unwrap();
    assert!(patch.contains("+first") && patch.contains("+second") && !patch.contains("mine"), "{patch}");

    let before = world.files();
    assert_eq!(world.undo(from(1)).unwrap().turns, [1, 2]);
    assert_eq!(world.sh("grep -v '^[0-9]' a; cat own; stat -c %a a; wc -l <a"), "later\nmine\nmine\n640\n40\n");
    assert_eq!(world.changed(None), [""; 0]);
    world.redo().unwrap();
    assert_same(&before, &world.files());
}

#[test]
fn an_edit_between_turns_is_not_shown_as_theirs_however_near_they_come() {
    for (between, later, shown) in [
        ("s/^5$/mine/", "s/^6$/turn/", "-6 +turn"),
        ("s/^5$/mine/", "s/^[46]$/turn/", "-4 +turn -6 +turn"),
        ("/^5$/a mine", "/mine/a turn", "+turn"),
        ("/^5$/d", "s/^6$/turn/", "-6 +turn"),
        ("s/^[56]$/mine&/", "s/mine6/turn/", "-6 +turn"),
        ("s/^5$/mine/", "s/mine/turn/", "-5 +turn"),
        ("/^5$/a mine\\nmine2", "s/mine2/turn/", "+turn"),
        ("$a mine", "s/^9$/turn/", "-9 +turn"),
    ] {
        let world = World::new("seq 9 >a; save");
        world.turn("sed -i 1d a");
        world.sh(&format!("sed -i '{between}' a"));
        world.turn(&format!("sed -i '{later}' a"));
        let patch = String::from_utf8(world.history().patch(None, None, 1 << 20).unwrap()).unwrap();
        let lines = Vec::from_iter(patch.lines().skip(4).filter(|line| line.starts_with(['+', '-'])));
        assert_eq!(lines.join(" "), format!("-1 {shown}"), "{between}, {later}");
    }
}

#[test]
fn undos_go_back_a_turn_at_a_time_and_redos_forward() {
    let world = World::new("echo 0 >a");
    for script in ["echo 1 >a", "echo 2 >a", "true"] {
        world.turn(script);
    }
    let unrecorded = Undo { unrecorded: Some(4), ..Undo::default() };
    assert!(world.undo(unrecorded).unwrap_err().to_string().contains("Turn 4 has no checkpoint"));
    for expected in ["1\n", "0\n"] {
        world.undo(Undo::default()).unwrap();
        assert_eq!(world.read("a"), expected);
    }
    assert!(matches!(world.undo(Undo::default()), Err(Error::Unavailable(_))));
    for expected in ["1\n", "2\n"] {
        world.redo().unwrap();
        assert_eq!(world.read("a"), expected);
    }
    assert!(matches!(world.redo(), Err(Error::Unavailable(_))));
}

#[test]
fn a_conflict_changes_nothing_and_force_keeps_what_it_replaces_even_past_deletion() {
    let world = World::new("echo 0 | tee a clean >gone");
    world.turn("echo 1 | tee a clean >new; rm gone");
    world.sh("echo mine | tee a new >gone");
    assert_eq!(world.conflicts(Undo::default()), ["a", "gone", "new"]);

    let before = world.files();
    world.undo(FORCE).unwrap();
    assert_eq!(world.sh("cat *"), "0\n0\n0\n");
    world.redo().unwrap();
    assert_same(&before, &world.files());
    assert_eq!(world.checkpoints.kept("one"), None);

    let kept = world.undo(FORCE).unwrap().kept.unwrap();
    world.checkpoints.remove("one").unwrap();
    assert!(kept.starts_with(world.checkpoints.kept("one").unwrap()));
    assert_eq!(world.sh(&format!("cat {}/*", kept.display())), "mine\nmine\nmine\n");
}

#[test]
fn not_even_force_removes_what_is_in_the_way_or_writes_through_a_link() {
    let world = World::new("mkdir dir ../outside; echo 0 | tee a >dir/b");
    world.turn("rm -r a dir");
    world.sh("mkdir a; echo mine >a/mine; ln -s ../outside dir");
    assert_eq!(world.conflicts(FORCE), ["a", "dir/b"]);
    assert_eq!(world.sh("ls ../outside"), "");
}

#[test]
fn turns_that_overlap_in_time_and_place_take_force() {
    let world = World::new("mkdir in; echo 0 >a; save; git worktree add -q ../apart");
    let other = |place: &str| world.checkpoints.history("two", Checkout::find(&world.root.join(place)).unwrap());
    world.turn_of(|| {
        other("apart").begin(1, || true).unwrap();
        world.sh("echo 1 >a");
        other("apart").end(1, || true).unwrap();
    });
    world.undo(Undo::default()).unwrap();
    world.turn_of(|| {
        other("repo/in").begin(2, || true).unwrap();
        world.sh("echo theirs >in/b");
        other("repo/in").end(2, || true).unwrap();
    });
    assert_eq!(world.conflicts(Undo::default()), ["in/b"]);
    assert!(matches!(other("repo/in").undo(Undo::default()), Err(Error::Conflict { .. })));
    assert_eq!(std::fs::read(world.undo(FORCE).unwrap().kept.unwrap().join("in/b")).unwrap(), b"theirs\n");
}

#[test]
fn a_checkpoint_that_comes_late_is_not_trusted() {
    let world = World::new("echo 0 >a");
    assert!(world.history().begin(1, || false).is_err() && world.history().end(1, || true).is_err());
    world.history().begin(2, || true).unwrap();
    world.checkpoints.leave_all_but([]).unwrap();
    world.sh("echo days later >a");
    assert_eq!(world.conflicts(Undo::default()), ["a"]);
}

#[test]
fn a_file_that_the_first_checkpoint_could_not_see_is_never_removed_unasked() {
    for (start, script, path) in [
        ("mkdir pkg; seq 9 >pkg/a; echo /pkg/.env >.gitignore; save; echo KEY >pkg/.env", "mv pkg lib", "lib/.env"),
        ("git init -q web; (cd web; echo KEY >f; save); save; rm -rf web/.git", "git rm -q --cached web", "web/f"),
    ] {
        let world = World::new(start);
        world.turn("true");
        world.turn(script);
        assert_eq!(world.conflicts(Undo::default()), [path]);
        let kept = world.undo(FORCE).unwrap().kept.unwrap();
        assert_eq!(std::fs::read_to_string(kept.join(path)).unwrap(), "KEY\n");
    }
}

#[test]
fn work_that_has_no_checkpoint_still_counts_as_company() {
    let world = World::new("echo 1 >a; save");
    let other = world.checkpoints.history("other", acpd_git::Checkout::find(&world.top).unwrap());
    world.checkpoints.enter("other", &world.top).unwrap();
    other.begin(1, || false).unwrap_err();
    world.turn("echo 2 >a");
    assert_eq!(world.conflicts(Undo::default()), ["a"]);
}

#[test]
fn an_undo_names_what_the_turn_changed_and_it_cannot_restore() {
    let world = World::new("echo 1 >a; save; echo mine | tee notes >untouched; head -c 2000000 /dev/zero >big");
    world.turn("true");
    world.turn("printf 'notes\\nuntouched\\n' >.gitignore; echo other >notes; rm big");
    assert_eq!(world.undo(Undo::default()).unwrap().left_out, ["big", "notes"]);
}
