//! Stores stay small, and go with their histories.

use crate::world::{World, assert_same, checkpoints_in};
use acpd_git::{Checkout, Undo};

#[test]
fn many_turns_take_little_room_and_can_all_be_undone() {
    let world = World::new("seq 2000 >a; for n in $(seq 100); do echo $n >$n; done");
    let (before, history) = (world.files(), world.history());
    for turn in 1..=100 {
        history.begin(turn, || true).unwrap();
        std::fs::write(world.top.join("a"), world.read("a") + "line\n").unwrap();
        history.end(turn, || true).unwrap();
        history.tidy().unwrap();
    }
    assert!(world.checkpoints.bytes() < 800_000, "{}", world.checkpoints.bytes());
    world.undo(Undo { from: Some(1), ..Undo::default() }).unwrap();
    assert_same(&before, &world.files());
}

#[test]
fn past_the_cap_the_oldest_checkpoints_go() {
    let mut world = World::new("");
    world.checkpoints = checkpoints_in(&world.root.join("data"), 1 << 20);
    for _ in 0..12 {
        world.turn("head -c 200000 /dev/urandom >noise");
        world.history().tidy().unwrap();
        assert!(world.checkpoints.bytes() < 1_060_000);
    }
    assert!(world.history().changes(Some(1)).unwrap_err().to_string().contains("dropped"));
    assert!(world.undo(Undo { from: Some(1), ..Undo::default() }).unwrap_err().to_string().contains("dropped"));
    assert_eq!(world.undo(Undo::default()).unwrap().turns, [12]);

    world.sh("for n in 1 2 3; do head -c 500000 /dev/urandom >$n; done");
    assert!(world.history().begin(13, || true).unwrap_err().to_string().contains("cap"));
}

#[test]
fn a_removed_history_takes_its_content_along_and_the_last_one_its_store() {
    let world = World::new("echo 0 >a");
    world.turn("echo FIRST >a");
    world.sh("echo 0 >a");
    let other = world.checkpoints.history("two", Checkout::find(&world.top).unwrap());
    other.begin(1, || true).unwrap();
    world.sh("echo SECOND >a");
    other.end(1, || true).unwrap();
    assert!(world.stored().contains("FIRST"));
    world.checkpoints.remove("one").unwrap();
    assert!(!world.stored().contains("FIRST"));
    other.undo(Undo::default()).unwrap();
    assert_eq!(world.read("a"), "0\n");
    world.checkpoints.remove("two").unwrap();
    assert_eq!(world.sh("ls ../data/checkpoints/stores"), "");
}

#[test]
fn a_lost_cache_or_lost_objects_stop_no_later_checkpoint() {
    let world = World::new("echo 0 >a");
    for (n, damage) in ["truncate -s -3 caches/*", "rm objects/pack/*", "printf '\\n{\"St' >>$(ls histories/*.jsonl)"]
        .iter()
        .enumerate()
    {
        world.turn(&format!("echo {n} >b"));
        world.sh(&format!("cd ../data/checkpoints/stores/*; {damage}"));
        assert_eq!(world.round_trip(&format!("echo {n} >>a")), ["a"]);
    }
}

#[test]
fn files_that_are_copied_ahead_hide_no_later_edit_and_go_with_a_history_that_had_no_turn() {
    let world = World::new("echo early >a; save");
    let prepare =
        || world.gently(|_| world.checkpoints.prepare(&acpd_git::Checkout::find(&world.top).unwrap())).unwrap();
    prepare();
    assert!(world.stored().contains("early"));
    world.checkpoints.remove("one").unwrap();
    assert_eq!(world.sh("ls ../data/checkpoints/stores"), "");
    prepare();
    world.sh("echo later >a");
    assert_eq!(world.round_trip("echo 1 >b"), ["b"]);
}
