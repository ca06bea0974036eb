//! Turns, a person's edits and git commands, undos and redos, in a random order.
//!
//! `SEED` repeats one run, and `SEEDS` sets how many there are.

use crate::world::{Files, World, assert_same, files_in};
use acpd_git::{Error, Undo};
use fastrand::Rng;
use std::collections::BTreeSet;

const PATHS: [&str; 8] = ["a", "b", "c.txt", "d", "d/e", "d/f/g", "h i", "x.log"];
const GIT: [&str; 10] = [
    "git add -A",
    "save",
    "git stash -u",
    "git stash pop",
    "git checkout -b b$(git branch | wc -l)",
    "git checkout main",
    "git reset --hard",
    "git reflog expire --expire=now --all; git gc --prune=now",
    "git update-index --split-index",
    "git merge b1",
];

/// Each line that an edit writes is unique, and begins with its author.
fn edits(random: &mut Rng, author: &str) -> String {
    let edit = |_| {
        let (path, other) = (random.choice(PATHS).unwrap(), random.choice(PATHS).unwrap());
        let (line, place) = (format!("{author}-{}", random.u64(..)), random.usize(1..30));
        let script = match random.u8(..16) {
            0..=6 => format!("test -f '{path}' && test ! -L '{path}' && sed -i '{place}i {line}' '{path}'"),
            7..=9 => format!(
                "mkdir -p \"$(dirname '{path}')\" && rm -f '{path}' && (seq 30; printf '{line}\\r\\n') >'{path}'"
            ),
            10 => format!("rm -r '{path}'"),
            11 => format!("mv '{path}' '{other}'"),
            12 => format!("test -f '{path}' && chmod {} '{path}'", random.choice(["755", "644", "600"]).unwrap()),
            13 => format!("rm -f '{path}' && ln -sn {line} '{path}'"),
            _ => random.choice(GIT).unwrap().into(),
        };
        format!("({script}) || true\n")
    };
    (0..3).map(edit).collect()
}

fn lines(files: &Files) -> BTreeSet<String> {
    let words = |(_, bytes): &(u32, Vec<u8>)| {
        Vec::from_iter(String::from_utf8_lossy(bytes).split_whitespace().map(String::from))
    };
    files.values().flat_map(words).filter(|line| line.contains('-')).collect()
}

fn contents(files: &Files) -> Files {
    files
        .iter()
        .filter(|(path, _)| !path.ends_with("x.log"))
        .map(|(path, (mode, bytes))| (path.clone(), (mode & 0o170_100, bytes.clone())))
        .collect()
}

/// Gives the numbers of undos that went through, and that were refused.
fn run(seed: u64) -> (u32, u32) {
    println!("SEED={seed}");
    let (mut random, mut turns, mut counts) = (Rng::with_seed(seed), 0, (0, 0));
    let world =
        World::new("printf '*.log\n' >.gitignore; echo '*.txt text' >.gitattributes; seq 30 | tee a b >c.txt; save");
    // What a turn or a redo has brought into a file may go with an undo. No other line may.
    let (mut brought, mut untouched_since) = (BTreeSet::new(), None);
    let placed = |files: &Files| {
        let of = |(path, file): (&std::path::PathBuf, &(u32, Vec<u8>))| {
            Vec::from_iter(
                lines(&Files::from([(path.clone(), file.clone())])).into_iter().map(|line| (path.clone(), line)),
            )
        };
        BTreeSet::from_iter(files.iter().flat_map(of))
    };
    for _ in 0..30 {
        let before = world.files();
        match random.u8(..10) {
            0..=3 => {
                turns += 1;
                let changed = world.turn(&edits(&mut random, "turn")).files > 0;
                brought.extend(placed(&world.files()).difference(&placed(&before)).cloned());
                untouched_since = changed.then_some(before);
                world.history().tidy().unwrap();
            }
            4..=5 => {
                world.sh(&edits(&mut random, "person"));
                untouched_since = None;
            }
            6..=8 => {
                let from = (random.bool() && untouched_since.is_none()).then(|| random.u64(1..=turns.max(1)));
                let undo = Undo { from, unrecorded: None, force: random.u8(..3) == 0 };
                let outcome = world.undo(undo);
                let after = world.files();
                if let Some(earlier) = untouched_since
                    .take()
                    .filter(|_| !matches!(&outcome, Err(Error::Conflict { why, .. }) if why.contains("in the place")))
                {
                    assert_same(&contents(&earlier), &contents(&after));
                }
                match outcome {
                    Ok(restored) => {
                        counts.0 += 1;
                        let kept = restored.kept.map(|kept| files_in(&kept, false)).unwrap_or_default();
                        assert!(undo.force || kept.is_empty());
                        let safe = BTreeSet::from_iter(placed(&after).into_iter().chain(placed(&kept)));
                        let lost = Vec::from_iter(
                            placed(&before).into_iter().filter(|it| !safe.contains(it) && !brought.contains(it)),
                        );
                        assert_eq!(lost, []);
                        brought.extend(placed(&after).difference(&placed(&before)).cloned());
                        world.redo().unwrap();
                        assert_same(&before, &world.files());
                        if random.bool() {
                            world.undo(undo).unwrap();
                            assert_same(&contents(&after), &contents(&world.files()));
                        }
                    }
                    Err(error) => {
                        assert!(matches!(error, Error::Conflict { .. } | Error::Unavailable(_)), "{error}");
                        counts.1 += u32::from(matches!(error, Error::Conflict { .. }));
                        assert_same(&before, &after);
                    }
                }
            }
            _ => {
                untouched_since = None;
                if world.redo().is_err() {
                    assert_same(&before, &world.files());
                }
                let after = placed(&world.files());
                assert_eq!(placed(&before).into_iter().find(|it| !after.contains(it) && !brought.contains(it)), None);
                brought.extend(after.difference(&placed(&before)).cloned());
            }
        }
    }
    counts
}

#[test]
fn nothing_is_lost_and_redo_takes_back_undo_and_the_repository_stays_as_it_is() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("SEED") {
        run(seed);
        return;
    }
    let counts = Vec::from_iter((0..number("SEEDS").unwrap_or(6)).map(run));
    assert!(counts.iter().any(|counts| counts.0 > 0) && counts.iter().any(|counts| counts.1 > 0), "{counts:?}");
}
