//! The routes under `/workspace/git` show nothing that the file routes would hide. The differential test has the rest.

use crate::sh;
use acpd_testkit::Daemon;

#[tokio::test]
async fn nothing_outside_the_workspace_and_nothing_private_is_shown() {
    let daemon = Daemon::builder().without("--data-dir").args(["--data-dir", "$ROOT/workspace/state"]).start().await;
    let commit = "git -c user.name=A -c user.email=a@example.com commit -qm first";
    let files = "outside workspace/inside";
    sh(&daemon.root, &format!("git init -q; echo 1 | tee {files}; git add {files} workspace/state/format; {commit}"));
    sh(&daemon.root, &format!("echo SECRET | tee -a {files} workspace/state/format new; ln -s ../new workspace/link"));
    let diff = daemon.get("/workspace/git/diff").await.expect(200);
    let paths = Vec::from_iter(diff["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()));
    assert_eq!(paths, ["workspace/inside", "workspace/link"]);
    let hidden =
        "outside new workspace workspace/../outside workspace/link workspace/state/format workspace/state/lock";
    for path in hidden.split(' ').chain(["workspace/inside&oldPath=outside", "workspace/inside"]) {
        let hunks = daemon.get(&format!("/workspace/git/diff/file?path={path}")).await.expect(200).to_string();
        assert_eq!(hunks.contains("SECRET"), path == "workspace/inside", "{path}");
    }
    let log = daemon.get("/workspace/git/log?range=--output%3Dwritten").await.expect(200);
    assert!(log["available"] == false && !daemon.root.join("written").exists());
}
