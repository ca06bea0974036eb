//! The `bash` blocks of a page are run in order, in one shell, in a repository.

use crate::sh;
use acpd_testkit::{Daemon, acpd_binary, within};
use serde_json::json;
use std::path::Path;

#[tokio::test]
async fn the_readme_and_the_guide_take_a_task_from_its_prompt_to_its_merge() {
    for page in ["README.md", "docs/guide.md"] {
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(page)).unwrap();
        let script = String::from_iter(text.split("```bash\n").skip(1).map(|rest| rest.split("```").next().unwrap()));
        let work = "run cd $CWD && { test -d .git || echo fixed >>a; } ;; end";
        let agent = json!({"can": ["load", "resume", "close"], "on": {"session/prompt": work}});
        let builder = Daemon::builder().agent(agent).args(["--sandbox-write", "$STORE"]);
        let daemon = builder.file("home/.gitconfig", "[user]\nname = A\nemail = a@example.com\n").start().await;
        let first =
            "git init -qb main; touch a; git add a; git -c user.name=A -c user.email=a@example.com commit -qm a";
        sh(&daemon.workspace, first);

        let mut shell = tokio::process::Command::new("bash");
        shell.args(["-exo", "pipefail", "-c", &format!("acpd() {{ \"$0\" \"$@\"; }}\n{script}")]).arg(acpd_binary());
        shell.envs(daemon.command(&[]).as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
        let ran = within(page, shell.current_dir(&daemon.workspace).kill_on_drop(true).output()).await.unwrap();
        assert!(ran.status.success(), "{page}: {}", String::from_utf8_lossy(&ran.stderr));
        assert_eq!(sh(&daemon.workspace, "git show main:a"), "fixed\n", "{page}");
    }
}
