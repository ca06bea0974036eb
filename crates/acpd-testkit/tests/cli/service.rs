//! `acpd service`, with a script in the place of `systemctl`.
#![cfg(target_os = "linux")]

use crate::{run, run_in};
use acpd_testkit::{Daemon, DaemonBuilder};
use std::fs;
use std::os::unix::fs::PermissionsExt;

const UNIT: &str = "home/.config/systemd/user/acpd.service";

fn with_systemctl(builder: DaemonBuilder, script: &str) -> Daemon {
    let script = format!("#!/bin/sh\necho \"$*\" >>$ROOT/calls\n{script}");
    let daemon = builder.env("PATH", "$ROOT/bin:/my 100%").file("bin/systemctl", &script).stopped();
    fs::set_permissions(daemon.root.join("bin/systemctl"), PermissionsExt::from_mode(0o755)).unwrap();
    daemon
}

#[tokio::test]
async fn the_unit_has_this_path_directory_and_flags_and_no_key() {
    let mut daemon = with_systemctl(Daemon::builder().env("SOME_API_KEY", "hush"), "");
    daemon.start_again().await;
    let data = daemon.data.to_str().unwrap();
    let ran = run(&daemon, &["service", "install", "--data-dir", data, "--", "/bin/sh", "a \"b\" $c %d \\"]).await;
    assert!(ran.stderr.contains("does not get SOME_API_KEY") && ran.stdout.contains("running already"), "{ran:?}");
    let unit = fs::read_to_string(daemon.root.join(UNIT)).unwrap();
    for line in [
        "Environment=\"PATH=$ROOT/bin:/my 100%%\"\n",
        "WorkingDirectory=$WORKSPACE/\n",
        r#" serve "--data-dir" "$ROOT/data" "--" "/bin/sh" "a \"b\" $$c %%d \\""#,
    ] {
        assert!(unit.contains(&daemon.fill_in(line)), "{line}\n{unit}");
    }
    assert!(
        !unit.contains("hush") && !unit.contains("ACPD_TOKEN") && unit.matches("ExecStart=").count() == 1,
        "{unit}"
    );

    run(&daemon, &["service", "uninstall"]).await.ok();
    assert!(!daemon.root.join(UNIT).exists());
    let calls = fs::read_to_string(daemon.root.join("calls")).unwrap();
    assert_eq!(calls, "--user daemon-reload\n--user enable acpd\n--user disable --now acpd\n");
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_leaves_no_unit() {
    let daemon = with_systemctl(Daemon::builder(), "echo Failed to connect to bus >&2; exit 1");
    for (directory, flags, cause) in [
        ("home", "--agent demo", "--workspace ~/src"),
        ("workspace", "--token=0123456789abcdef", "--token-file"),
        ("workspace", "--prot 1", "--prot"),
        ("workspace", "-- /bin/sh a\nb", "control character"),
        ("home", "--workspace .", "Failed to connect to bus"),
    ] {
        let ran =
            run_in(&daemon, directory, &Vec::from_iter(["service", "install"].into_iter().chain(flags.split(' '))))
                .await;
        assert!(ran.code != 0 && ran.stderr.contains(cause), "{ran:?}");
        assert!(!daemon.root.join(UNIT).exists());
    }
}
