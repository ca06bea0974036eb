//! Repositories as people have them.

use crate::world::{World, assert_same, checkpoints_in};
use acpd_git::{Checkout, Status, Totals, Undo};

const TWO_FILES: &str = "seq 9 >a; seq 20 29 >b; save\n";
const EDITS: &str = "echo turn >>a; rm b; mkdir -p new/deep; echo c >new/deep/c";
const CONFLICT: &str = "git checkout -qb other; echo x >>a; save; git checkout -q main; echo y >>a; save\n";
/// With this many files, blobs are copied from the repository. The index is made later than any file.
const MANY: &str = "mkdir many; for n in $(seq 250); do echo $n >many/$n; done\n";
const SETTLE: &str = "\ntouch -d '1 minute' .git/index";

#[test]
fn every_state_of_a_repository_is_recorded_and_restored_and_stays_as_it_is() {
    for state in [
        "echo staged >>a; git add a; echo unstaged >>a; echo mine >untracked; git add -N untracked".to_owned(),
        format!("{CONFLICT} git merge other || test -f .git/MERGE_HEAD"),
        format!("{CONFLICT} git rebase other || test -d .git/rebase-merge"),
        "rm -rf .git; git init -q".into(),
        "git checkout -q --detach".into(),
        "touch .git/index.lock .git/HEAD.lock".into(),
        "git config core.splitIndex true; git update-index --split-index; echo more >>a; git add a".into(),
        "git update-index --index-version 4 --untracked-cache; git status".into(),
        "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo hidden | tee -a a >>b".into(),
        "rm -rf .git; git init -q --object-format=sha256; save".into(),
        "git init -q --separate-git-dir ../elsewhere".into(),
        "mv .git ../source; git clone -q --shared --no-checkout ../source ../copy; mv ../copy/.git .; git reset -q"
            .into(),
    ] {
        let world = World::new(&format!("{MANY}{TWO_FILES}{state}\ntouch -c -d '1 minute' .git/index || true"));
        assert_eq!(world.round_trip(EDITS), ["a", "b", "new/deep/c"], "{state}");
    }
}

#[test]
fn a_turn_counts_its_files_and_lines_and_its_patch_applies() {
    let world =
        World::new(&format!("{TWO_FILES} seq 100 >moved; printf '\\0\\1' >binary; printf 'caf\\351\\n' >latin; save"));
    let totals =
        world.turn(&format!("{EDITS}; mv moved there; printf '\\0\\2' >binary; printf '\\351t\\351\\n' >>latin"));
    assert_eq!(totals, Totals { files: 6, added: 3, removed: 10 });
    let files = world.history().changes(None).unwrap().files;
    let renamed = files.iter().find(|file| file.status == Status::Renamed).unwrap();
    assert_eq!((renamed.old_path.as_deref(), &renamed.path[..]), (Some("moved"), "there"));
    assert_eq!(files.iter().find(|file| file.lines.is_none()).unwrap().path, "binary");
    let one = String::from_utf8(world.history().patch(None, Some("a"), 1 << 20).unwrap()).unwrap();
    assert!(one.ends_with(" 9\n+turn\n") && one.matches("diff --git").count() == 1, "{one}");
    assert!(world.history().patch(None, None, 100).unwrap_err().to_string().contains("more than 100 bytes"));

    let after = world.files();
    std::fs::write(world.root.join("patch"), world.history().patch(None, None, 1 << 20).unwrap()).unwrap();
    world.sh("git reset -q --hard; git clean -qfd; git apply ../patch");
    assert_same(&after, &world.files());
}

#[test]
fn in_a_subdirectory_nothing_outside_it_is_touched() {
    let mut world = World::new("mkdir -p 'apps/[w]eb' apps/web; echo 1 | tee 'apps/[w]eb/a' apps/web/a >top; save");
    world.directory = world.top.join("apps/[w]eb");
    world.turn("echo 2 | tee 'apps/[w]eb/a' apps/web/a >top");
    assert_eq!(world.undo(Undo::default()).unwrap().files, ["apps/[w]eb/a"]);
    assert_eq!(world.sh("cat 'apps/[w]eb/a' apps/web/a top"), "1\n2\n2\n");
}

#[test]
fn a_directory_deep_in_an_ignored_one_has_no_changes() {
    let mut world = World::new("echo build >.gitignore; save; mkdir -p build/a/b; echo 1 >build/a/b/c");
    world.directory = world.top.join("build/a/b");
    assert_eq!(world.turn("echo 2 >build/a/b/c").files, 0);
}

#[test]
fn files_in_submodules_and_nested_repositories_count_and_their_repositories_stay() {
    let world = World::new(&format!(
        "{TWO_FILES} git init -q ../library; (cd ../library; echo 1 >l; echo '*.o' >.gitignore; save)
         git submodule -q add ../library sub; git submodule -q add ../library empty; save; git submodule -q deinit empty
         git init -q unborn; echo 1 >unborn/u; git init -q nested; (cd nested; echo 1 >n; save); echo 1 >sub/x.o"
    ));
    assert_eq!(
        world.round_trip("echo 2 | tee sub/l unborn/u >nested/new; rm nested/n"),
        ["nested/n", "nested/new", "sub/l", "unborn/u"]
    );
    world.turn("echo 2 >sub/x.o; git init -q made; echo m >made/m");
    assert_eq!(world.undo(Undo::default()).unwrap().files, ["made/m"]);
    assert!(world.top.join("made/.git/HEAD").exists());
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let world = World::new(&format!(
            "{MANY} mkdir out; echo 1 >out/a; save; git sparse-checkout set --cone {index} many; echo s >>many/2; git add many{SETTLE}"
        ));
        assert_eq!(world.round_trip("echo 2 >many/1"), ["many/1"]);
        assert!(!world.top.join("out").exists());
    }
}

#[test]
fn converted_and_filtered_files_keep_their_own_bytes_and_nothing_of_the_repository_runs() {
    let world = World::new(&format!(
        r#"{MANY} printf '*.txt text eol=crlf\n*.lfs filter=lfs\n*.rot filter=rot\n*.id ident\n' >.gitattributes
        git config filter.lfs.clean 'touch ../ran; cksum'; git config filter.lfs.smudge 'touch ../ran; cat'
        git config filter.rot.clean 'touch ../ran; tr a-z n-za-m'; git config core.autocrlf true
        printf 'a\r\nb\r\n' | tee crlf.txt >once-converted; printf 'a\r\nb\n' >mixed.txt; printf 'a\n' >lf.txt
        seq 99 >big.lfs; echo secret >same-size.rot; echo '$Id: 12 $' >an.id; save; git config core.autocrlf false
        for hook in post-index-change reference-transaction monitor; do
          printf '#!/bin/sh\ntouch ../ran\n' >.git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        git config core.fsmonitor .git/hooks/monitor; git config diff.external .git/hooks/monitor; rm ../ran{SETTLE}"#
    ));
    let changed =
        world.round_trip("for file in *.txt *.lfs *.rot *.id once-converted many/1; do echo new >$file; done");
    assert_eq!(changed.len(), 8);
    assert_eq!(world.round_trip("printf 'new\\r\\n' >lf.txt"), ["lf.txt"]);
    assert!(!world.root.join("ran").exists());
}

#[test]
fn links_modes_and_odd_names_come_back() {
    let world = World::new(
        r#"mkdir dir ../outside; echo 1 | tee dir/f file run private gone ../outside/f >plain; ln -s file link; ln -s none dangling
        chmod 755 run; chmod 600 private; chmod 400 gone
        for name in 'a b' '"q' 'back\slash' -dash ':(top)x' '*' "$(printf 'new\nline')" "$(printf 'caf\351')" 'git~1' 日本; do echo "$name" >"./$name"; done
        git add dir file run link; git commit -qm first"#,
    );
    let changed = world.round_trip(
        r#"rm -r dir file link gone; ln -s ../outside dir; mkdir -p file/in; echo 2 >file/in/f; echo 2 >link; ln -sf other dangling
        chmod 644 run; chmod 755 plain; echo 2 >private
        for name in 'a b' '"q' 'back\slash' -dash ':(top)x' '*' "$(printf 'new\nline')" "$(printf 'caf\351')" 'git~1' 日本; do echo 2 >>"./$name"; done"#,
    );
    for name in [r#""caf\351""#, r#""new\012line""#, r#""\"q""#, "日本", "*", ":(top)x"] {
        assert!(changed.iter().any(|path| path == name), "{name} is not in {changed:?}");
        let patch = world.history().patch(Some(1), Some(name), 1 << 20).unwrap();
        assert_eq!(String::from_utf8_lossy(&patch).matches("diff --git").count(), 1);
    }
    assert_eq!(world.sh("cat ../outside/*"), "1\n");
}

#[test]
fn commits_and_branches_of_a_turn_stay_when_it_is_undone() {
    let world = World::new(TWO_FILES);
    assert_eq!(world.round_trip("echo 1 >>a; save; git checkout -qb topic; git rm -q b; save"), ["a", "b"]);
    world.undo(Undo::default()).unwrap();
    assert_eq!(world.sh("git branch --show-current; git rev-list --count HEAD"), "topic\n3\n");
}

#[test]
fn a_file_that_is_ignored_before_or_after_a_turn_is_left_alone() {
    let world = World::new(
        "printf '.env\nmodules/\n*.log\n' >.gitignore; save; mkdir modules logs; echo SECRET | tee .env modules/m logs/a.log >forced.log
         echo mine >notes",
    );
    world.turn("git add -f forced.log; echo notes >.gitignore; echo SECRET 2 | tee -a .env >modules/n; echo later >notes; echo 1 >logs/new");
    assert_eq!(world.changed(None), [".gitignore", "logs/new"]);
    assert!(!world.stored().contains("SECRET") && !world.stored().contains("later"));
    world.undo(Undo::default()).unwrap();
    assert_eq!(world.sh("cat .env modules/n notes forced.log"), "SECRET\nSECRET 2\nSECRET 2\nlater\nSECRET\n");
}

#[test]
fn a_large_untracked_file_is_named_and_left_alone_and_a_tracked_one_is_not() {
    let world = World::new(
        "large() { seq 300000 >$1; }; seq 1500000 >tracked; save; large shrinks; large stays; echo 1 >grows",
    );
    world.turn("seq 300000 | tee grows >new; echo 1 | tee shrinks >tracked");
    let changes = world.history().changes(None).unwrap();
    assert_eq!(changes.left_out, ["grows", "new", "shrinks"]);
    assert_eq!(world.undo(Undo::default()).unwrap().files, ["tracked"]);
    assert_eq!(
        world.sh("for file in grows new shrinks tracked; do wc -l <$file; done"),
        "300000\n300000\n1\n1500000\n"
    );
}

#[test]
fn a_store_inside_the_work_tree_does_not_record_itself() {
    let mut world = World::new(TWO_FILES);
    world.checkpoints = checkpoints_in(&world.top.join("data"), 1 << 30);
    assert_eq!(world.turn("echo 1 >>a").files, 1);
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen() {
    let world = World::new("echo 1 >a; mkdir x y; echo x >x/f; echo y >y/f; touch -d 2020-01-01 a x/f y/f; save");
    for n in 2..9 {
        assert_eq!(world.round_trip(&format!("echo {n} >a; touch -d 2020-01-01 a")), ["a"]);
    }
    assert_eq!(world.round_trip("mv x z; mv y x; mv z y"), ["x/f", "y/f"]);
}

#[test]
fn only_a_work_tree_is_a_checkout() {
    let world = World::new("mkdir -p ../plain/.git; git init -q --bare ../bare");
    for outside in ["plain", "bare", "repo/.git/refs"] {
        assert_eq!(Checkout::find(&world.root.join(outside)), None);
    }
}

#[test]
fn the_repositorys_own_clean_up_breaks_no_checkpoint_and_its_blobs_are_not_read_again() {
    let world = World::new(&format!("{MANY} seq 5000 >a; git config core.compression 0; save; git gc -q{SETTLE}"));
    let before = world.files();
    world.turn("rm -r many a; git checkout -q --orphan fresh; git rm -qr --cached .; git branch -D main");
    // Only a copy of the repository's object is not compressed.
    world.sh("grep -qx 4321 ../data/checkpoints/stores/*/objects/pack/*.pack");
    world.sh("git reflog expire --expire=now --all; git gc -q --prune=now; test $(git cat-file --batch-all-objects --batch-check | wc -l) = 0");
    world.undo(Undo::default()).unwrap();
    assert_same(&before, &world.files());
}
