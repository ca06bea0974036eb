//! The file routes.

use crate::*;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

/// The `errorKind`, else `truncated` or `whole`.
async fn outcome(daemon: &Daemon, url: &str) -> String {
    let body = daemon.get(url).await.json;
    body["errorKind"].as_str().unwrap_or(if body["truncated"] == true { "truncated" } else { "whole" }).into()
}

#[tokio::test]
async fn a_read_is_bounded_in_bytes_lines_and_links() {
    let daemon = capped().start().await;
    let read = async |bytes| {
        fs::write(daemon.workspace.join("0"), "x".repeat(bytes)).unwrap();
        outcome(&daemon, "/file?path=0").await
    };
    assert_eq!(around(stated("One read by a client"), read).await, ["whole", "file_too_large"]);
    fs::write(daemon.workspace.join("0"), "x").unwrap();
    let slice = async |lines| outcome(&daemon, &format!("/file?path=0&limit={lines}")).await;
    assert_eq!(around(stated("Lines in a slice"), slice).await, ["whole", "parse_error"]);

    let limit = stated("Symlinks in a path");
    (0..=limit).for_each(|n| symlink(n.to_string(), daemon.workspace.join((n + 1).to_string())).unwrap());
    let follow = async |links| outcome(&daemon, &format!("/file?path={links}")).await;
    assert_eq!(around(limit, follow).await, ["whole", "symlink_escape"]);
}

#[tokio::test]
async fn a_line_is_looked_for_only_so_far() {
    let daemon = capped().start().await;
    let (limit, margin) = (stated("Search for a line of a file") as u64, 1 << 20);
    let sparse = File::create(daemon.workspace.join("huge")).unwrap();
    for (offset, text) in [(0, &*"x".repeat(8192)), (limit - margin, "\nnear\n"), (limit + margin, "\nfar\n")] {
        sparse.write_all_at(text.as_bytes(), offset).unwrap();
    }
    let (near, far) =
        tokio::join!(daemon.get("/file?path=huge&line=2&limit=1"), daemon.get("/file?path=huge&line=4&limit=1"));
    assert_eq!([&near.json["content"], &far.json["errorKind"]], ["near", "file_too_large"]);
}

#[tokio::test]
async fn a_listing_and_a_glob_say_when_they_are_cut() {
    let (daemon, mut files) = (capped().start().await, 0);
    for (url, limit) in
        [("/list?path=.", stated("Entries of a directory listing")), ("/glob?pattern=*", stated("Matches of a glob"))]
    {
        let among = async |count| {
            for n in std::mem::replace(&mut files, count)..count {
                File::create(daemon.workspace.join(n.to_string())).unwrap();
            }
            outcome(&daemon, url).await
        };
        assert_eq!(around(limit, among).await, ["whole", "truncated"], "{url}");
    }
}

#[tokio::test]
async fn a_glob_is_bounded_in_what_it_asks_for_and_in_depth() {
    let daemon = capped().start().await;
    let results = async |count| outcome(&daemon, &format!("/glob?pattern=*&maxResults={count}")).await;
    assert_eq!(around(stated("`maxResults` of a glob"), results).await, ["whole", "parse_error"]);
    let pattern = async |bytes| outcome(&daemon, &format!("/glob?pattern={}", "%3F".repeat(bytes))).await;
    assert_eq!(around(stated("Glob pattern"), pattern).await, ["whole", "parse_error"]);
    let down = async |levels: usize| {
        fs::create_dir_all(daemon.workspace.join("d/".repeat(levels - 1))).unwrap();
        outcome(&daemon, "/glob?pattern=**/x").await
    };
    assert_eq!(around(stated("Levels that a glob searches"), down).await, ["whole", "truncated"]);
}
