//! A git directory of its own for a worktree in a sandbox, and the passage of commits between that and the repository.
//!
//! The confined agent can write all of it, so git runs there only inside the sandbox. The repository gets its objects
//! as a stream that is checked, and moves only the worktree's own branch.

use super::guarded::{SPARSE_SETTINGS, is_sparse};
use super::{Worktree, copies, refusal, resolve, some_of};
use crate::checkout::gitlinks;
use crate::disk::{Disk, if_present, paths_in, replace};
use crate::git::{Confine, Git, read_all};
use crate::name::{bytes, join, quoted};
use crate::{Checkout, Exposure, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Far above the list of refs of any real repository.
const MAX_REF_BYTES: u64 = 64 << 20;
/// Of the agent's refs, and of its LFS files, this many are looked at.
const MAX_FILES: usize = 100_000;
/// Git is asked about this many of the agent's own refs. With more, some are taken to hold work.
const MAX_ASKED_REFS: usize = 50;
/// It has no key to sign with, and need not tidy what is thrown away.
const SETTINGS: &str = "[core]\n\tbare = false\n[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n\
                        [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// What the two sides last agreed on. It lies where the agent cannot reach.
#[derive(Serialize, Deserialize)]
struct Agreed {
    /// The commit of the worktree's branch.
    tip: String,
    /// The repository's other refs, each as its commit and its name.
    refs: BTreeSet<String>,
    /// The submodules that the worktree began with.
    submodules: Vec<Vec<u8>>,
    /// The agent's index says which files its git is to leave alone.
    #[serde(default)]
    knows_guards: bool,
}

impl Worktree {
    pub(super) fn private_top(&self) -> PathBuf {
        self.path.with_added_extension("sandbox")
    }

    fn private_git(&self) -> PathBuf {
        self.private_top().join("git")
    }

    /// Whether a confined agent has had it. Its hooks then run only in a sandbox.
    pub fn is_confined(&self) -> bool {
        self.private_top().exists()
    }

    /// Makes its private git directory unless it has one. Gives the real one, the private one that is to stand there
    /// in a sandbox, and what that must guard.
    pub fn confine(&self) -> Result<(PathBuf, PathBuf, Exposure)> {
        let checkout = self.checkout()?;
        if !self.is_confined() {
            let draft = tempfile::tempdir_in(self.path.parent().unwrap_or(&self.path))?;
            self.make_private(&checkout, draft.path())?;
            fs::rename(draft.path(), self.private_top())
                .or_else(|error| self.is_confined().then_some(()).ok_or(error))?;
        }
        let mut exposure = Exposure::of(&self.path);
        exposure.add_submodules(&self.path, &self.agreed()?.submodules, &self.path);
        exposure.needed.push(checkout.git_dir.join("modules"));
        Ok((checkout.git_dir, self.private_git(), exposure))
    }

    fn make_private(&self, checkout: &Checkout, top: &Path) -> Result<()> {
        let (git, Checkout { git_dir, common_dir, .. }) = (top.join("git"), checkout);
        ["objects/info", "refs/heads", "info"].iter().try_for_each(|name| fs::create_dir_all(git.join(name)))?;
        let agreed = Agreed {
            tip: self.tip()?,
            refs: self.other_refs()?,
            submodules: checkout.gitlinks()?,
            knows_guards: false,
        };
        let refs: String = agreed.refs.iter().flat_map(|line| [line, "\n"]).collect();
        fs::write(git.join("packed-refs"), format!("{refs}{} {}\n", agreed.tip, self.own_ref()))?;
        fs::write(git.join("HEAD"), format!("ref: {}\n", self.own_ref()))?;
        fs::write(git.join("objects/info/alternates"), quoted(bytes(&common_dir.join("objects"))))?;
        let format = if agreed.tip.len() == 40 { "sha1" } else { "sha256" };
        let mut config = format!("[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = {format}\n");
        for path in [common_dir.join("config"), "config.worktree".into()] {
            config += &format!(
                "[include]\n\tpath = \"{}\"\n",
                path.to_string_lossy().replace('\\', r"\\").replace('"', r#"\""#)
            );
        }
        let sparse = if is_sparse(checkout) { "" } else { SPARSE_SETTINGS };
        fs::write(git.join("config"), config + SETTINGS + sparse)?;
        for shared in ["hooks", "info/attributes", "shallow"] {
            if common_dir.join(shared).exists() {
                symlink(common_dir.join(shared), git.join(shared))?;
            }
        }
        let is_index =
            |path: &PathBuf| path.file_name().is_some_and(|name| bytes(name.as_ref()).starts_with(b"sharedindex."));
        let own = ["index", "config.worktree", "info/sparse-checkout"].map(|name| git_dir.join(name));
        for file in paths_in(git_dir)?.into_iter().filter(is_index).chain(own).filter(|file| file.exists()) {
            copy_with_time(&file, &git.join(file.strip_prefix(git_dir).map_err(io::Error::other)?))?;
        }
        agreed.save(top)
    }

    fn agreed(&self) -> Result<Agreed> {
        Ok(serde_json::from_slice(&fs::read(self.private_top().join("agreed.json"))?).map_err(io::Error::from)?)
    }

    fn own_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    fn tip(&self) -> Result<String> {
        resolve(&self.path, &self.own_ref())?.ok_or_else(|| refusal(format!("The branch {} is gone", self.branch)))
    }

    fn other_refs(&self) -> Result<BTreeSet<String>> {
        let listed =
            self.git().args("for-each-ref").arg("--format=%(objectname) %(refname)%(if)%(symref)%(then) %(end)");
        let listed = listed.args("refs/heads refs/tags refs/remotes").line()?;
        // A symbolic ref's line ends with a space, and would move the ref that it names.
        let is_other = |line: &&str| !line.ends_with(' ') && !line.ends_with(&format!(" {}", self.own_ref()));
        Ok(listed.lines().filter(is_other).map(Into::into).collect())
    }

    /// Git as the agent has it.
    pub(super) fn inside(&self, confine: Option<&Confine>) -> Result<Git> {
        match confine {
            _ if !self.is_confined() => Ok(self.git()),
            Some(confine) => Ok(Git::at(&self.path).confined(confine)),
            None => Err(refusal("The worktree has been in a sandbox, and can be committed only in one")),
        }
    }

    /// The git directory that the agent works with.
    pub(super) fn agents_git_dir(&self, checkout: &Checkout) -> PathBuf {
        if self.is_confined() { self.private_git() } else { checkout.git_dir.clone() }
    }

    /// Runs in the sandbox what making the worktree would have run.
    pub fn run_checkout_hook(&self, confine: &Confine) -> Result<()> {
        let hook = Git::at(&self.path).args("rev-parse --git-path hooks/post-checkout").line()?;
        if self.path.join(hook).exists() {
            let (tip, run) =
                (self.tip()?, self.inside(Some(confine))?.args("hook run --ignore-missing post-checkout --"));
            run.arg("0".repeat(tip.len())).arg(tip).arg("1").output()?;
        }
        Ok(())
    }

    /// Brings the agent's commits on its own branch to the repository, and the repository's refs to the agent.
    pub fn exchange(&self, confine: &Confine) -> Result<()> {
        let (checkout, mut agreed, own) = (self.checkout()?, self.agreed()?, self.own_ref());
        let (outer, inside) = (self.tip()?, || Git::at(&self.path).confined(confine).without_hooks());
        // This marks those entries, and warns that it cannot remove their files. Otherwise the agent would see that.
        if !agreed.knows_guards && !is_sparse(&checkout) && inside().args("sparse-checkout reapply").output().is_ok() {
            agreed.knows_guards = true;
            agreed.save(&self.private_top())?;
        }
        let refs = self.other_refs()?;
        let news = refs.difference(&agreed.refs).filter_map(|line| line.split_once(' '));
        let news: String = news.map(|(commit, name)| format!("update {name} {commit}\n")).collect();
        // The agent may have a ref in the way of one, which must not hold up its own commits.
        if !news.is_empty() && inside().args("update-ref --no-deref --stdin").output_for(news.as_bytes()).is_ok() {
            // The agent keeps a ref that the repository has deleted, and that is still not the agent's work.
            let name = |line: &str| line.split_once(' ').map(|(_, name)| name.to_owned());
            let names = BTreeSet::from_iter(refs.iter().map(|line| name(line)));
            agreed.refs.retain(|line| !names.contains(&name(line)));
            agreed.refs.extend(refs);
            agreed.save(&self.private_top())?;
        }
        let inner = self.private_refs()?.remove(&own);
        match inner.filter(|inner| *inner != agreed.tip) {
            None if outer == agreed.tip => return Ok(()),
            None => {
                inside().args("update-ref").arg(&own).arg(&outer).output()?;
                inside().args("reset -q").output()?;
                agreed.tip = outer;
            }
            Some(inner) => {
                self.import(inside(), &checkout, &inner, &outer)?;
                if outer != agreed.tip && !self.leads_to(&outer, &inner)? {
                    let branch = &self.branch;
                    let why = format!(
                        "{branch} has new commits both in and outside the sandbox; have the agent run `git merge {outer}`"
                    );
                    return Err(refusal(why));
                }
                self.bring_guarded_files_to(&inner, &outer)?;
                self.git().args("update-ref -m sandbox").arg(&own).arg(&inner).arg(&outer).output()?;
                self.reset_index(&checkout, &agreed.submodules)?;
                agreed.tip = inner;
            }
        }
        agreed.save(&self.private_top())
    }

    fn import(&self, inside: Git, checkout: &Checkout, commit: &str, known: &str) -> Result<()> {
        let (pack, wanted) = (inside.args("pack-objects -q --revs --local --stdout"), format!("{commit}\n^{known}\n"));
        let send = |to: &mut dyn io::Write| {
            pack.stream(|ask| Ok(ask.write_all(wanted.as_bytes())?), |packed| Ok(io::copy(packed, to).map(drop)?))
        };
        self.git().args("unpack-objects -q --strict").stream(send, read_all)?;
        self.git()
            .args("rev-list --objects --quiet")
            .arg(format!("{commit}^{{commit}}"))
            .args("--not --all")
            .output()?;
        // A commit only points to an LFS file, whose name is the digest of its content.
        let (mut private, mut common) = (Disk::open(&self.private_git())?, Disk::open(&checkout.common_dir)?);
        for path in files_under(&mut private, b"lfs/objects")? {
            let place = |it: &str| format!("lfs/objects/{}/{}/{it}", &it[..2], &it[2..4]).into_bytes();
            if common.stat(&path)?.is_none()
                && copies::digest(&mut private, &path)?.is_some_and(|it| place(&it) == path)
            {
                let mut copy = tempfile::NamedTempFile::new_in(&checkout.common_dir)?;
                io::copy(&mut private.open_file(&path)?, &mut copy)?;
                common.directory(crate::name::split(&path).0, true)?;
                copy.persist(checkout.common_dir.join(crate::name::as_path(&path))).map_err(io::Error::from)?;
            }
        }
        Ok(())
    }

    /// Makes the real index say what `HEAD` does. `git status` would run the settings of a repository that the index
    /// names, so each one that the agent has added is marked as unchanged, before any other git can see it.
    fn reset_index(&self, checkout: &Checkout, submodules: &[Vec<u8>]) -> Result<()> {
        let (index, draft) = (checkout.git_dir.join("index"), tempfile::NamedTempFile::new_in(&checkout.git_dir)?);
        copy_with_time(&index, draft.path())?;
        let git = || self.git().env("GIT_INDEX_FILE", draft.path());
        git().args("read-tree --reset -i HEAD").output()?;
        let added = gitlinks(git())?.into_iter().filter(|path| !submodules.contains(path));
        let added = Vec::from_iter(added.flat_map(|path| path.into_iter().chain([0])));
        if !added.is_empty() {
            git().args("update-index -z --assume-unchanged --stdin").output_for(&added)?;
        }
        Ok(draft.persist(index).map(drop).map_err(io::Error::from)?)
    }

    /// The agent's branches, tags and stash, with their commits. It reads them without git.
    fn private_refs(&self) -> Result<BTreeMap<String, String>> {
        let mut disk = Disk::open(&self.private_git())?;
        let single = vec![b"refs/stash".to_vec(), b"HEAD".to_vec()];
        let loose = [files_under(&mut disk, b"refs/heads")?, files_under(&mut disk, b"refs/tags")?, single].concat();
        let mut text = |path: &[u8]| {
            let mut text = String::new();
            drop(disk.open_file(path).and_then(|file| file.take(MAX_REF_BYTES).read_to_string(&mut text)));
            text
        };
        let packed = text(b"packed-refs");
        let packed = packed.lines().filter_map(|line| line.split_once(' '));
        let packed =
            packed.filter(|(_, name)| !name.starts_with("refs/remotes/")).map(|(it, name)| (name.into(), it.into()));
        let is_commit = |text: &str| [40, 64].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
        let loose = loose.iter().map(|name| (String::from_utf8_lossy(name).into(), text(name).trim_end().to_owned()));
        Ok(packed.chain(loose).filter(|(_, commit): &(String, String)| is_commit(commit)).collect())
    }

    /// Names the agent's branches, tags and stash that no ref of the repository leads to, and says how to get them.
    pub fn stranded(&self) -> Result<Option<String>> {
        if !self.is_confined() {
            return Ok(None);
        }
        let (given, mut own) = (self.agreed()?.refs, self.private_refs()?);
        let tip = self.tip()?;
        own.retain(|name, commit| *commit != tip && !given.contains(&format!("{commit} {name}")));
        let mut names = Vec::new();
        for (index, (name, commit)) in own.into_iter().enumerate().take(MAX_ASKED_REFS + 1) {
            // Git fails on a commit that it lacks.
            let others =
                Git::inspecting(&self.path).args("rev-list -1").arg(commit).args("--not --all --").outcome()?;
            let is_stranded = others.code != Some(0) || !others.output.is_empty() || index == MAX_ASKED_REFS;
            names.extend(is_stranded.then(|| name.into_bytes()));
        }
        let place = self.private_git().to_string_lossy().replace('\'', r"'\''");
        let remedy = format!("`git fetch '{place}' REF:refs/heads/NAME` copies one to a branch of yours");
        Ok((!names.is_empty()).then(|| format!("only its sandbox holds {}, and {remedy}", some_of(&names))))
    }

    /// The repositories in the worktree in which git may be run, unless that holds for all.
    pub(super) fn trusted_repositories(&self) -> Result<Option<Vec<Vec<u8>>>> {
        self.is_confined().then(|| self.agreed().map(|agreed| agreed.submodules)).transpose()
    }
}

impl Agreed {
    fn save(&self, top: &Path) -> Result<()> {
        Ok(replace(&top.join("agreed.json"), top, &serde_json::to_vec(self).map_err(io::Error::from)?)?)
    }
}

/// By an index's time git tells which of its entries may be out of date.
pub(super) fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let written = fs::metadata(from)?.modified()?;
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(written)
}

fn files_under(disk: &mut Disk, top: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let (mut files, mut waiting) = (Vec::new(), vec![top.to_vec()]);
    for _ in 0..MAX_FILES {
        let Some(path) = waiting.pop() else { break };
        match if_present(disk.stat(&path))?.flatten() {
            Some(stat) if stat.is_directory() => {
                waiting.extend(disk.entries(&path)?.iter().map(|name| join(&path, name)))
            }
            Some(stat) if stat.git_mode().is_some_and(|mode| mode != crate::objects::LINK) => files.push(path),
            _ => {}
        }
    }
    Ok(files)
}
