//! What a program inherits, and how a failure to start is told.

use crate::{Program, Site, options};
use acpd_bridge::agent::channel::{ChannelFactory, Launch, Stop};
use acpd_bridge::agent::process::{ChildProcesses, KeeperOptions, Keepers};
use acpd_testkit::{acpd_binary, eventually};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

#[tokio::test]
async fn a_failure_to_start_names_the_command_and_the_cause() {
    let site = Site::new();
    let broken = site.root.path().join("broken");
    fs::write(&broken, "#!/no/such/interpreter\n").unwrap();
    fs::set_permissions(&broken, Permissions::from_mode(0o755)).unwrap();
    let env = vec![("PATH".into(), Some("/nowhere:/bin".into()))];
    let launch = |program: &str| Launch { command: vec![program.into()], env: env.clone(), ..site.shell("") };
    for factory in site.both() {
        for (launch, expected) in [
            (launch("no-such-agent"), "cannot start `no-such-agent`: it is not on PATH (/nowhere:/bin)"),
            (launch("./absent"), "absent is not an executable file"),
            (launch("./broken"), "cannot start `./broken`: its `#!` line names no program, or the file has CRLF"),
            (Launch { cwd: "/no/such/place".into(), ..launch("sh") }, "there is no directory /no/such/place"),
            (Launch::default(), "the command is empty"),
        ] {
            let error = factory.open(launch).await.err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
            site.assert_empty();
        }
    }
}

#[tokio::test]
async fn a_keeper_that_cannot_run_is_an_error() {
    let site = Site::new();
    for command in ["/no/such/acpd", "/bin/true"] {
        let keepers = Keepers::new(KeeperOptions { command: vec![command.into()], ..options(&site.run) });
        let error = keepers.open(site.shell("cat")).await.err().unwrap().to_string();
        assert!(error.contains("keeper") && error.contains("`sh`"), "{error}");
        site.assert_empty();
    }
}

#[tokio::test]
async fn a_launch_overrides_its_factory_and_neither_can_pass_a_token() {
    let site = Site::new();
    let factories: [Box<dyn ChannelFactory>; 2] = [
        Box::new(site.keepers().env("A", Some("factory")).env("B", Some("factory")).env("HOME", None)),
        Box::new(ChildProcesses::new().env("A", Some("factory")).env("B", Some("factory")).env("HOME", None)),
    ];
    for factory in factories {
        let env = ["B", "ACPD_TOKEN", "QWEN_SERVER_TOKEN"].map(|name| (name.into(), Some("launch".into()))).into();
        let launch =
            Launch { env, ..site.shell("echo $A $B ${HOME-none} ${ACPD_TOKEN-none} ${QWEN_SERVER_TOKEN-none}") };
        let mut program = Program::new(factory.open(launch).await.unwrap());
        assert_eq!(program.rest().await, "factory launch none none none\n");
        program.stop(Stop::Graceful).await;
    }
}

#[tokio::test]
async fn a_program_inherits_three_descriptors_and_none_of_the_keepers() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "echo $$; read done").await;
        let descriptors = fs::read_dir(format!("/proc/{}/fd", program.process().await.pid)).unwrap();
        let targets = descriptors.flatten().map(|entry| fs::read_link(entry.path()).unwrap());
        let ours = targets
            .filter(|target| ["socket:", "/memfd:"].iter().any(|kind| target.to_str().unwrap().starts_with(kind)));
        assert_eq!(ours.count(), 0);
        program.stop(Stop::Graceful).await;
    }
}

#[tokio::test]
async fn the_keeper_is_a_child_in_its_own_session_behind_a_private_directory() {
    let site = Site::new();
    let mut program = site.start(&site.keepers(), "echo $$; cat").await;
    let (agent, keeper) = (program.process().await, site.keeper());
    assert_eq!((keeper.parent, keeper.session, agent.parent), (std::process::id(), keeper.pid, keeper.pid));
    assert_eq!(fs::metadata(&site.run).unwrap().permissions().mode() & 0o777, 0o700);
    program.stop(Stop::Graceful).await;
}

#[tokio::test]
async fn a_start_that_is_given_up_at_any_point_leaves_nothing_running() {
    let site = Site::new();
    let keepers = site.keepers();
    for polls in 1..8 {
        let mut open = keepers.open(site.shell("exec sleep 600"));
        for _ in 0..polls {
            if let std::task::Poll::Ready(channel) = futures_util::poll!(&mut open) {
                Program::new(channel.unwrap()).stop(Stop::Immediate).await;
                break;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    eventually("every start to be undone", async || site.processes().is_empty() && site.files() == 0).await;
}

#[test]
fn the_keeper_role_explains_itself_to_a_person() {
    let output = std::process::Command::new(acpd_binary()).arg("keeper").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("started by `acpd serve`"));
}
