//! Making, merging and removing worktrees.

use crate::world::{World, assert_same, files_in};
use acpd_git::{Checkout, Error, Worktree};

pub const START: &str = "seq 20 >a; echo 0 >b; printf '.env*\\nmodules/\\n*.log\\n' >.gitignore; echo .env >.worktreeinclude; save; echo KEY >.env\n";

fn create(world: &World, tag: &str, branch: Option<&str>) -> Result<(Worktree, Vec<String>), Error> {
    Worktree::create(&world.root.join("worktrees"), &Checkout::find(&world.top).unwrap(), &wish(tag, branch))
}

pub fn made(world: &World, tag: &str, script: &str) -> Worktree {
    let worktree = create(world, tag, None).unwrap().0;
    world.sh(&format!("cd {}; {script}", worktree.path.display()));
    worktree
}

#[test]
fn a_worktree_gets_the_included_files_and_says_what_it_lacks() {
    let world = World::new(&format!(
        "{START} chmod 600 .env; echo other >.env.other; echo mine >>a; echo late | tee -a .gitignore .worktreeinclude >late
         printf '#!/bin/sh\\necho git-lfs was not found; exit 2\\n' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout"
    ));
    let (worktree, notes) = create(&world, "t", Some("fix/it")).unwrap();
    assert!(
        notes[0].contains("git-lfs was not found") && notes[1].contains("edits to .gitignore, .worktreeinclude, a."),
        "{notes:?}"
    );
    let found = world.sh(&format!(
        "cd {}; git branch --show-current; git status -s --ignored; stat -c %a .env",
        worktree.path.display()
    ));
    assert_eq!((&found[..], &worktree.base[..]), ("fix/it\n!! .env\n600\n", "main"));
    for branch in ["fix/it", "fix", "-f", "a..b", "HEAD", "", "a\0b"] {
        assert!(create(&world, "u", Some(branch)).is_err(), "{branch}");
    }
    assert_eq!(
        world.sh("ls ../worktrees; git branch --format='%(refname:short)'"),
        "repo-t\nrepo-t.json\nfix/it\nmain\n"
    );
    assert!(create(&World::new(""), "t", None).unwrap_err().to_string().contains("no commit"));
}

#[test]
fn a_fork_has_the_same_files() {
    let world = World::new(START);
    let source =
        made(&world, "t", "echo c >c; save; rm b; mkdir b; echo in >b/in; echo 1 >>a; ln -s a link; echo 2 >>.env");
    let from = Checkout::find(&source.path).unwrap();
    let fork = source.fork(&world.root.join("worktrees"), &from, &wish("u", None)).unwrap().0;
    assert_same(&files_in(&source.path, false), &files_in(&fork.path, false));
    assert_eq!((&fork.base[..], &fork.repository), ("main", &world.top));
}

#[test]
fn merges_keep_the_persons_other_edits_and_run_the_hooks() {
    let world = World::new(START);
    let [first, second, third] = [("t", "sed -i 1d a"), ("u", "echo end >>a"), ("v", "echo c >c")]
        .map(|(tag, script)| made(&world, tag, script));
    world.sh("echo staged >>b; git add b; echo unstaged >>b; printf '#!/bin/sh\\necho no; exit 1\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    assert!(first.merge("first", None, None, |_| Ok(())).unwrap_err().to_string().ends_with("failed: no"));
    world.sh("rm .git/hooks/pre-commit");
    for worktree in [&first, &second] {
        assert!(worktree.merge("work", None, None, |_| Ok(())).unwrap().commit.is_some());
    }
    assert_eq!(second.merge("again", None, None, |_| Ok(())).unwrap().commit, None);
    assert_eq!(
        world.sh("git status -s; sed -n '1p;$p' a; git log -1 --format=%s"),
        "MM b\n2\nend\nMerge branch 'acpd/u'\n"
    );
    world.sh("git checkout -qb elsewhere");
    assert_eq!(third.merge("work", None, None, |_| Ok(())).unwrap().checkout, None);
    assert_eq!(world.sh("git show main:c; test ! -e c"), "c\n");
}

#[test]
fn a_merge_that_conflicts_or_would_overwrite_a_file_changes_nothing() {
    for (theirs, ours, named) in [
        ("echo 1 >b", "echo 2 >b; save", "b"),
        ("sed -i 1d a", "echo mine >>a", "a"),
        ("rm b", "git update-index --assume-unchanged b; echo mine >b", "b"),
        ("echo 1 >new", "echo mine >new", "new"),
        ("git add -f .env", "echo other >c; save", ".env"),
        ("mkdir x.log; echo 1 >x.log/in; git add -f x.log", "echo mine >x.log", "x.log"),
        ("echo 1 >modules", "mkdir modules; echo mine >modules/m", "modules/m"),
    ] {
        let world = World::new(START);
        let worktree = made(&world, "t", theirs);
        world.sh(ours);
        let state = || (world.files(), world.sh("git show-ref; git status -s; git -C ../worktrees/repo-t status -s"));
        let before = state();
        let Err(Error::Conflict { files, .. }) = worktree.merge("work", None, None, |_| Ok(())) else {
            panic!("{theirs} was merged")
        };
        assert!(files == [named] && state() == before, "{theirs}: {files:?}");
    }
}

#[test]
fn a_worktree_goes_only_if_no_work_goes_with_it() {
    let world = World::new(&format!(
        "{START} git init -q ../library; (cd ../library; echo 1 >l; save); git submodule -q add ../library sub; save
         git config status.showUntrackedFiles no; git config submodule.sub.ignore all"
    ));
    let with_submodule = |script: &str| format!("git submodule -q update --init; {script}");
    for (n, (script, work)) in [
        ("mkdir modules; echo 1 >modules/m".into(), None),
        (with_submodule("true"), None),
        ("echo 1 >new".into(), Some("uncommitted changes: new")),
        ("git update-index --skip-worktree a; echo 1 >>a".into(), Some("uncommitted changes: a")),
        ("echo 1 >.env.local".into(), Some(".env.local")),
        ("echo 1 >>.env".into(), Some("edited ignored files: .env")),
        ("echo 1 >>a; save".into(), Some("not merged")),
        ("git checkout -q --detach; echo 2 >>a; save".into(), Some("not merged")),
        (with_submodule("cd sub; git checkout -qb topic; echo 2 >l; save; git checkout -q -"), Some("in sub")),
        ("rm .git".into(), Some("no longer")),
    ]
    .into_iter()
    .enumerate()
    {
        let worktree = made(&world, &n.to_string(), &script);
        let kept = worktree.remove().unwrap();
        assert!(
            kept.is_some() == work.is_some() && kept.iter().zip(work).all(|(kept, work)| kept.contains(work)),
            "{script}: {kept:?}"
        );
        assert_eq!(worktree.path.exists(), work.is_some());
        assert_eq!(world.sh(&format!("git branch --list acpd/{n}")).is_empty(), work.is_none());
    }
    let unmerged = Worktree::at(&world.root.join("worktrees/repo-6")).unwrap().unwrap();
    world.sh("rm -r ../worktrees/repo-6");
    assert_eq!(unmerged.remove().unwrap(), None);
    assert_eq!(world.sh("git show acpd/6:a | tail -1"), "1\n");
    assert_eq!(Worktree::all(&world.root.join("worktrees")).unwrap().len(), 7);
}

#[test]
fn a_merge_that_would_take_other_work_or_leave_some_behind_is_refused() {
    let world = World::new(&format!("{START} git init -q ../lib; (cd ../lib; echo 1 >l; save); git branch develop"));
    for (n, (script, cause)) in [
        ("git checkout -q develop; echo 1 >>a", "is on develop"),
        ("git checkout -q --detach; echo 1 >>a", "is on no branch"),
        ("echo 1 >>a; save; git rebase -q --exec false main || true", "rebase"),
        ("git init -q inner; cd inner; echo 1 >f; save", "nested"),
        (&format!("git submodule -q add {}/lib sub; save; echo 2 >sub/l", world.root.display()), "submodules"),
    ]
    .into_iter()
    .enumerate()
    {
        let refusal =
            made(&world, &n.to_string(), script).merge("work", None, None, |_| Ok(())).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(world.sh("git rev-list --count main develop"), "1\n");
}

#[test]
fn a_merge_says_where_it_will_write_and_waits_for_no_job_of_a_hook() {
    let world = World::new(&format!(
        "{START} mkfifo ../gate; printf '#!/bin/sh\\ncat %s &\\n' $PWD/../gate >.git/hooks/post-merge; chmod +x .git/hooks/post-merge"
    ));
    let mut seen = None;
    let announce = |top: &std::path::Path| Ok(seen = Some((top.to_owned(), world.read("b"))));
    made(&world, "t", "echo 1 >b").merge("work", None, None, announce).unwrap();
    assert_eq!((seen, world.read("b")), (Some((world.top.clone(), "0\n".into())), "1\n".into()));
    world.sh("echo >../gate");
}

fn previewed(worktree: &Worktree) -> Vec<String> {
    worktree.preview().unwrap().files.into_iter().map(|file| file.path).collect()
}

#[test]
fn a_preview_is_what_the_merge_brings_and_leaves_the_repository_as_it_is() {
    let world =
        World::new(&format!("{START} git config core.splitIndex true; echo '*.txt text' >.gitattributes; save"));
    let worktree = made(&world, "t", r"echo c >c; save; sed -i 1d a; mv b moved; printf 'x\r\n' >new.txt; echo >x.log");
    world.sh("echo end >>a; echo d >d; save; printf '#!/bin/sh\\ntouch %s\\n' $PWD/.git/ran >.git/hooks/post-index-change; chmod +x .git/hooks/post-index-change");
    assert_eq!(world.gently(|_| previewed(&worktree)), ["a", "c", "moved", "new.txt"]);
    let (preview, patch) = world.gently(|_| (worktree.preview().unwrap(), worktree.patch(None, 1 << 20).unwrap()));
    assert_eq!(preview.obstacle, None);
    worktree.merge("work", Some(&preview.id), None, |_| Ok(())).unwrap();
    assert_eq!(String::from_utf8(patch).unwrap(), world.sh("git diff -M --binary HEAD^ HEAD"));
    assert_eq!(previewed(&worktree), [""; 0]);
}

#[test]
fn a_merge_of_what_was_reviewed_takes_nothing_else() {
    let world = World::new(START);
    let worktree = made(&world, "t", "echo 1 >b");
    let merge = |id: &str| worktree.merge("work", Some(id), None, |_| Ok(()));
    let early = worktree.preview().unwrap().id;
    world.sh("echo 2 >../worktrees/repo-t/b");
    assert!(merge(&early).unwrap_err().to_string().contains("not those that were reviewed"));
    world.sh(
        "printf '#!/bin/sh\\necho 3 >more; git add more\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    );
    assert!(merge(&worktree.preview().unwrap().id).unwrap_err().to_string().contains("hook"));
    assert_eq!(world.sh("git rev-list --count main"), "1\n");
    let late = worktree.preview().unwrap().id;
    world.sh("rm .git/hooks/pre-commit; echo elsewhere >>a; save");
    merge(&late).unwrap();
    assert_eq!(world.sh("cat b more"), "2\n3\n");
}

#[test]
fn a_preview_says_what_stands_in_the_way_and_still_shows_the_work() {
    for (theirs, ours, obstacle) in [
        ("", "echo 2 >b; echo 2 >c; save", "conflict with main: b"),
        ("git init -q inner", "", "nested repositories: inner"),
        ("", "git branch -m other", "no branch"),
    ] {
        let world = World::new(START);
        let worktree = made(&world, "t", &format!("echo 1 >b; {theirs}"));
        world.sh(ours);
        let said = worktree.preview().unwrap().obstacle.unwrap();
        assert!(said.contains(obstacle), "{said}");
        assert_eq!(previewed(&worktree), ["b"]);
        assert!(worktree.patch(Some("b"), 1 << 20).unwrap().ends_with(b"-0\n+1\n"));
    }
}

#[test]
fn a_worktree_from_a_detached_head_is_merged_there_unless_that_has_moved_away() {
    let world = World::new(&format!("{START} git checkout -q --detach; echo 1 >>a; save"));
    let [first, second, third] = ["t", "u", "v"].map(|tag| made(&world, tag, &format!("echo 1 >{tag}")));
    for worktree in [first, second] {
        worktree.merge("work", None, None, |_| Ok(())).unwrap();
    }
    assert_eq!(world.sh("cat t u; git status -s; git branch --show-current; git rev-list --count main"), "1\n1\n1\n");
    for away in ["git bisect start", "git bisect reset; git checkout -qb topic", "git checkout -q --detach main"] {
        world.sh(away);
        assert!(
            third.merge("work", None, None, |_| Ok(())).unwrap_err().to_string().ends_with("merge acpd/v with git")
        );
    }
}

fn wish(tag: &str, branch: Option<&str>) -> acpd_git::Wish {
    acpd_git::Wish { tag: tag.into(), branch: branch.map(Into::into), is_confined: false }
}
