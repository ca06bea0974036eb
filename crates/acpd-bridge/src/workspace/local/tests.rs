use super::*;
use crate::Error;
use crate::workspace::EntryKind;
use FileErrorKind::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use tempfile::TempDir;

/// `work` is the workspace, with the daemon's `data` and `acpd.toml` in it. `work-out` lies beside it.
struct Fixture {
    _scratch: TempDir,
    work: PathBuf,
    out: PathBuf,
    files: LocalFiles,
}

const SECRET: &str = "secret";

impl Fixture {
    async fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        // Deep enough that no generated path climbs out of the scratch directory.
        let base = scratch.path().canonicalize().unwrap().join("deep/".repeat(12));
        let (work, out) = (base.join("work"), base.join("work-out"));
        for dir in [work.join("data"), out.clone()] {
            fs::create_dir_all(&dir).unwrap();
            for name in ["file", SECRET] {
                fs::write(dir.join(name), SECRET).unwrap();
            }
        }
        let workspaces = Workspaces::open(vec![work.clone()], vec![work.join("data"), work.join("acpd.toml")]).await;
        Fixture { _scratch: scratch, work, out, files: LocalFiles::new(Arc::new(workspaces.unwrap())) }
    }

    fn at(&self, path: impl Into<PathBuf>) -> Target {
        Target::new(&self.work, path)
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    async fn read(&self, path: &str, window: TextWindow) -> FileResult<FileText> {
        self.files.read_text(self.at(path), window).await
    }

    async fn glob(&self, pattern: &str, include_ignored: bool) -> Vec<String> {
        let query = GlobQuery { pattern: pattern.into(), include_ignored, max_results: None };
        let found = self.files.glob(self.at("."), query).await.unwrap();
        found.paths.iter().map(|path| self.at(".").relative(path)).collect()
    }

    /// Uses `path` in every way, and checks that nothing secret was shown or changed.
    async fn probe(&self, path: &str) {
        let (files, at) = (&self.files, || self.at(path));
        assert!(!self.read(path, TextWindow::default()).await.is_ok_and(|text| text.content == SECRET), "{path}");
        let bytes = files.read_bytes(at(), ByteWindow::default()).await;
        assert!(!bytes.is_ok_and(|read| read.bytes == SECRET.as_bytes()), "{path}");
        let stat = files.stat(at()).await;
        assert!(!stat.is_ok_and(|stat| stat.kind == EntryKind::File && stat.size == SECRET.len() as u64), "{path}");
        if let Ok(listing) = files.list(at(), true).await {
            assert!(listing.path.starts_with(&self.work), "{path}");
            assert!(listing.entries.iter().all(|entry| entry.name != SECRET), "{path}");
        }
        let query = GlobQuery { pattern: "**".into(), ..GlobQuery::default() };
        let found = files.glob(at(), query).await.unwrap_or_default().paths;
        assert!(found.iter().all(|found| found.starts_with(&self.work) && !found.ends_with(SECRET)), "{path}");

        let _ = files.write_text(at(), "new".into()).await;
        for dir in [&self.out, &self.work.join("data")] {
            let contents: Vec<_> =
                fs::read_dir(dir).unwrap().map(|entry| fs::read(entry.unwrap().path()).ok()).collect();
            assert_eq!(contents, [Some(SECRET.into()), Some(SECRET.into())], "{path}");
        }
        for (above, dir) in self.work.ancestors().skip(1).take(13).enumerate() {
            assert_eq!(fs::read_dir(dir).unwrap().count(), if above == 0 { 2 } else { 1 }, "{path}");
        }
        assert!(!self.work.join("acpd.toml").exists(), "{path}");
    }
}

fn lines(line: u64, limit: u64) -> TextWindow {
    TextWindow { line: Some(line), limit: Some(limit), ..TextWindow::default() }
}

fn exact() -> TextWindow {
    TextWindow { exact: true, ..TextWindow::default() }
}

#[test]
fn no_tree_of_links_and_dots_leads_outside() {
    let name = || prop::sample::select(&["a", "b", "file", "..", ".", "../work-out", "../work", "data", "acpd.toml"]);
    let path = || prop::collection::vec(name(), 1..4).prop_map(|names| names.join("/"));
    let link = (prop::sample::select(&["a", "b", "a/a", "a/b", "a/file", "b/file"]), path(), any::<bool>());
    let cases = (prop::collection::vec(link, 1..5), prop::collection::vec(path(), 6));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let config = Config { cases: 150, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&cases, |(links, paths)| {
        let fixture = runtime.block_on(Fixture::new());
        for (place, target, absolute) in &links {
            let place = fixture.work.join(place);
            let parent = place.parent().unwrap();
            if !parent.is_symlink() && fs::create_dir_all(parent).is_ok() && !place.is_symlink() && !place.exists() {
                symlink(if *absolute { fixture.work.join(target) } else { target.into() }, place).unwrap();
            }
        }
        let through_links = links.iter().flat_map(|link| [format!("{}/file", link.0), link.0.into()]);
        through_links.chain(paths).for_each(|path| runtime.block_on(fixture.probe(&path)));
        Ok(())
    });
    outcome.unwrap();
}

#[tokio::test]
async fn a_directory_swapped_for_a_link_leads_nowhere() {
    for destination in ["../work-out", "data"] {
        let (fixture, done) = (Fixture::new().await, Arc::new(AtomicBool::new(false)));
        fixture.put("a/file", "new");
        let (dir, link) = (fixture.work.join("a"), fixture.work.join("b"));
        symlink(destination, &link).unwrap();
        let swapper = std::thread::spawn({
            let done = done.clone();
            move || {
                use rustix::fs::{CWD, RenameFlags, renameat_with};
                while !done.load(Ordering::Relaxed)
                    && renameat_with(CWD, &dir, CWD, &link, RenameFlags::EXCHANGE).is_ok()
                {}
            }
        });
        let (mut served, mut refused) = (0, 0);
        while served < 40 || refused < 40 {
            assert!(!swapper.is_finished());
            fixture.probe("a/file").await;
            fixture.probe("a").await;
            *(if fixture.read("a/file", exact()).await.is_ok() { &mut served } else { &mut refused }) += 1;
        }
        done.store(true, Ordering::Relaxed);
        swapper.join().unwrap();
    }
}

#[tokio::test]
async fn a_link_that_appears_after_the_path_was_resolved_is_not_followed() {
    for (place, destination) in [("a", "../work-out"), ("a", "data"), ("a/file", "../data/file")] {
        let fixture = Fixture::new().await;
        fixture.put("a/file", "new");
        let (workspaces, work) = (&fixture.files.workspaces, fixture.work.clone());
        let (roots, private) = (workspaces.roots(), workspaces.private_files().await.unwrap());
        let swap = workspaces.place_for_file(&work).await.unwrap().run(move |progress| {
            let within = Confinement { dirs: vec![work.clone()], roots, private, progress };
            let path = within.locate("a/file".as_ref()).unwrap();
            fs::rename(work.join(place), work.join("moved")).unwrap();
            symlink(destination, work.join(place)).unwrap();
            assert!(read::text(&within, &path, &exact()).is_err() && write::text(&within, &path, "new").is_err());
        });
        swap.await.unwrap();
    }
}

#[tokio::test]
async fn each_thing_that_cannot_be_read_has_its_own_error() {
    let fixture = Fixture::new().await;
    let work = &fixture.work;
    for (link, target) in [("out", "../work-out"), ("dangling", "../absent"), ("loop", "loop"), ("own", "data")] {
        symlink(target, work.join(link)).unwrap();
    }
    fs::hard_link(work.join("data/file"), work.join("hard")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(work.join("fifo")).status().unwrap().success());
    fixture.put("binary", b"a\0b");
    fixture.put("latin1", b"caf\xe9");
    fixture.put("large", "x\n".repeat(200_000));
    for (path, kind) in [
        ("../work-out/file", PathOutsideWorkspace),
        (fixture.out.join("absent").to_str().unwrap(), PathOutsideWorkspace),
        ("out/file", SymlinkEscape),
        ("dangling", SymlinkEscape),
        ("loop", SymlinkEscape),
        ("own/file", PermissionDenied),
        ("hard", PermissionDenied),
        ("acpd.toml", PermissionDenied),
        ("fifo", ParseError),
        (".", ParseError),
        ("", ParseError),
        ("nul\0", ParseError),
        ("absent", PathNotFound),
        ("binary", BinaryFile),
        ("latin1", BinaryFile),
        ("large", FileTooLarge),
    ] {
        assert_eq!(fixture.read(path, TextWindow::default()).await.unwrap_err().kind, kind, "{path}");
        if !matches!(kind, PathNotFound | BinaryFile | FileTooLarge) {
            assert_eq!(fixture.files.write_text(fixture.at(path), "x".into()).await.unwrap_err().kind, kind, "{path}");
        }
    }
}

#[tokio::test]
async fn links_that_stay_inside_work_and_a_write_goes_through_them() {
    let fixture = Fixture::new().await;
    fixture.put("dir/file", "old");
    symlink(fixture.work.join("dir/file"), fixture.work.join("link")).unwrap();
    fixture.files.write_text(fixture.at("dir/../link"), "new".into()).await.unwrap();
    assert!(fixture.work.join("link").is_symlink());
    let text = fixture.read("link", exact()).await.unwrap();
    assert_eq!((text.content.as_str(), text.path), ("new", fixture.work.join("dir/file")));
}

#[tokio::test]
async fn an_edit_keeps_the_mode_the_bom_and_the_line_ends() {
    let fixture = Fixture::new().await;
    for (old, sent, new) in [
        ("\u{feff}a\r\nb", "a\nc\nb", "\u{feff}a\r\nc\r\nb"),
        ("\u{feff}a\n", "\u{feff}b\n", "\u{feff}b\n"),
        ("a\r\nb\r\n", "a\r\nc\nb\r\n", "a\r\nc\r\nb\r\n"),
        ("a\r\nb\r\nc\n", "a\r\nB\r\nc\n", "a\r\nB\r\nc\n"),
        ("a\nb\nc\r\n", "a\nb\n", "a\nb\n"),
        ("", "a\n", "a\n"),
    ] {
        let path = fixture.work.join("file");
        fixture.put("file", old);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o751)).unwrap();
        assert_eq!(fixture.read("file", exact()).await.unwrap().content, old.trim_start_matches(BOM));
        fixture.files.write_text(fixture.at("file"), sent.into()).await.unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), new);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o751);
    }
    fixture.files.write_text(fixture.at("new/dir/file"), "x".into()).await.unwrap();
    assert_eq!(fs::read_dir(fixture.work.join("new/dir")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_window_gives_lines_or_whole_characters() {
    let fixture = Fixture::new().await;
    fixture.put("file", "\u{feff}é1\ntwo\nthree\n");
    let bytes = |max| TextWindow { max_bytes: Some(max), ..TextWindow::default() };
    for (window, content, truncated, has_more) in [
        (TextWindow::default(), "é1\ntwo\nthree\n", false, false),
        (lines(2, 1), "two", true, true),
        (lines(3, 1), "three", true, false),
        (lines(3, 2), "three\n", false, false),
        (lines(9, 1), "", false, false),
        (TextWindow { exact: true, ..lines(2, 1) }, "two\n", true, true),
        (bytes(1), "", true, true),
        (bytes(5), "é1\nt", true, true),
    ] {
        let text = fixture.read("file", window).await.unwrap();
        assert_eq!((text.content.as_str(), text.truncated, text.has_more), (content, truncated, has_more));
        assert_eq!((text.bom, text.line_count, text.hash.map(|hash| hash.len())), (true, Some(4), Some(71)));
    }
    for window in [lines(0, 1), lines(1, 2001), bytes(262_145), TextWindow { cursor: Some("0-0".into()), ..exact() }] {
        assert_eq!(fixture.read("file", window).await.unwrap_err().kind, ParseError);
    }
}

#[tokio::test]
async fn cursors_page_through_a_large_file_and_a_huge_one_can_be_sliced() {
    let fixture = Fixture::new().await;
    let whole: String = (0..60_000).map(|n| format!("línea {n}\r\n")).collect();
    fixture.put("file", &whole);
    let (mut pages, mut cursor) = (Vec::new(), None);
    while pages.is_empty() || cursor.is_some() {
        let text = fixture.read("file", TextWindow { max_bytes: Some(99_999), cursor, ..TextWindow::default() }).await;
        let text = text.unwrap();
        pages.push(text.content);
        cursor = text.next_cursor;
    }
    assert!(pages.join("\n") == whole && fixture.read("file", exact()).await.unwrap().content == whole);

    fs::File::options().write(true).open(fixture.work.join("file")).unwrap().set_len(1 << 36).unwrap();
    assert_eq!(fixture.read("file", lines(50_001, 1)).await.unwrap().content, "línea 50000\r");
    assert_eq!(fixture.read("file", exact()).await.unwrap_err().kind, FileTooLarge);
    let end = ByteWindow { offset: Some((1 << 36) - 2), max_bytes: None };
    assert_eq!(fixture.files.read_bytes(fixture.at("file"), end).await.unwrap().bytes, [0, 0]);
}

#[tokio::test]
async fn listing_and_glob_follow_ignore_files() {
    let fixture = Fixture::new().await;
    fixture.put(".gitignore", "\u{feff}*.log\r\n\r\n/build/\r\n");
    fixture.put("src/.gitignore", "!keep.log");
    for path in
        ["a.rs", "a.log", "build/b.rs", "src/c.rs", "src/keep.log", "src/x/d.rs", ".git/e.rs", "node_modules/f.rs"]
    {
        fixture.put(path, "");
    }
    symlink("../work-out/file", fixture.work.join("out.rs")).unwrap();
    for (pattern, include_ignored, found) in [
        ("**/*.{rs,log}", false, &["a.rs", "src/c.rs", "src/keep.log", "src/x/d.rs"][..]),
        ("*/*.rs", true, &["build/b.rs", "src/c.rs"]),
        ("./src/*.rs", false, &["src/c.rs"]),
        ("src/*/", false, &["src/x"]),
        ("build/*", false, &[]),
        ("node_modules/*", false, &["node_modules/f.rs"]),
        ("data/*", true, &[]),
    ] {
        assert_eq!(fixture.glob(pattern, include_ignored).await, found, "{pattern}");
    }
    let names = async |path, include_ignored| {
        let entries = fixture.files.list(fixture.at(path), include_ignored).await.unwrap().entries;
        entries
            .iter()
            .map(|entry| format!("{}{} ", entry.name, if entry.ignored { "?" } else { "" }))
            .collect::<String>()
    };
    assert_eq!(names(".", false).await, ".gitignore a.rs node_modules out.rs src ");
    assert_eq!(names(".", true).await, ".git? .gitignore a.log? a.rs build? node_modules out.rs src ");
    assert_eq!(names("build", true).await, "b.rs? ");
    assert!(fixture.read("build/b.rs", TextWindow::default()).await.unwrap().ignored);

    let search = |pattern: &str, max| {
        let query = GlobQuery { pattern: pattern.into(), max_results: Some(max), include_ignored: false };
        fixture.files.glob(fixture.at("src"), query)
    };
    assert!(search("**/*.rs", 1).await.unwrap().truncated && !search("**/*.rs", 2).await.unwrap().truncated);
    for pattern in ["../*", "/*", "", "[a"] {
        assert_eq!(search(pattern, 1).await.unwrap_err().kind, ParseError, "{pattern}");
    }
}

#[tokio::test]
async fn a_directory_is_usable_only_while_a_workspace_holds_it() {
    let fixture = Fixture::new().await;
    let (workspaces, link) = (&fixture.files.workspaces, fixture.work.join("link"));
    let read_out = || fixture.files.read_text(Target::new(&fixture.out, "file"), exact());
    symlink(&fixture.out, &link).unwrap();
    assert!(matches!(workspaces.locate("work".as_ref()).await, Err(Error::Invalid(_))));
    for path in [&link, &fixture.out, &fixture.work.join("absent"), &fixture.work.join("data/file")] {
        assert!(matches!(workspaces.locate(path).await, Err(Error::OutsideWorkspace { .. })), "{path:?}");
    }
    assert_eq!(workspaces.check_root(&link).await.unwrap(), fixture.out);
    workspaces.insert(fixture.out.clone()).unwrap();
    assert_eq!(workspaces.locate(&link).await.unwrap(), fixture.out);
    let root = workspaces.canonical(&link).await.unwrap();
    assert!(read_out().await.is_ok() && workspaces.remove_root(&root) && !workspaces.remove_root(&root));
    assert_eq!(read_out().await.unwrap_err().kind, PathOutsideWorkspace);
}

#[tokio::test]
async fn a_pattern_that_is_nested_too_deeply_is_a_bad_parameter() {
    let fixture = Fixture::new().await;
    let query = GlobQuery { pattern: "{a,b".repeat(99) + &"}".repeat(99), ..GlobQuery::default() };
    assert_eq!(fixture.files.glob(fixture.at("."), query).await.unwrap_err().kind, ParseError);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn refusing_a_hard_link_to_the_catalog_keeps_its_locks() {
    use rustix::fs::{FlockOperation, fcntl_lock};
    use std::os::fd::AsRawFd;
    let fixture = Fixture::new().await;
    let catalog = fs::File::open(fixture.work.join("data/file")).unwrap();
    fcntl_lock(&catalog, FlockOperation::LockShared).unwrap();
    fs::hard_link(fixture.work.join("data/file"), fixture.work.join("hard")).unwrap();
    assert_eq!(fixture.read("hard", exact()).await.unwrap_err().kind, PermissionDenied);
    assert!(fs::read_to_string(format!("/proc/self/fdinfo/{}", catalog.as_raw_fd())).unwrap().contains("POSIX"));
}
