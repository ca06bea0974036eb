use super::Effect::{Allow, Ask, Deny};
use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use std::os::unix::fs::symlink;

fn rules(tables: Value) -> Rules {
    Rules::new(serde_json::from_value(tables).unwrap()).unwrap()
}

fn judge(rules: &Rules, call: Value, cwd: impl AsRef<Path>) -> Option<Effect> {
    rules.judge(&call.into(), cwd.as_ref()).map(|verdict| verdict.effect)
}

fn run(rules: &Rules, command: impl Serialize) -> Option<Effect> {
    judge(rules, json!({"kind": "execute", "rawInput": {"command": command}}), "/w")
}

#[test]
fn only_a_plain_command_is_allowed() {
    let rules = rules(json!([{"effect": "allow", "kind": "execute"}]));
    for line in [
        "ls",
        " ls\t-la \n",
        r#"git commit -m "a; b && c" -m 'd $(e) `f`' --x="y z" a\ b"#,
        "git show HEAD~1 -n 5 é",
        "git commit -m 'two\nlines' ''",
        "/bin/bash -lc 'ls -la'",
    ] {
        assert_eq!(run(&rules, line), Some(Allow), "{line}");
    }
    let chains =
        ["a; b", "a && b", "a || b", "a | b", "a &", "a\nb", "a\rb", "a\n\\b", "(a)", "{ a; }", "! a", "a # b\nc"];
    let substitutions =
        ["a $(b)", "a `b`", r#"a "$(b)""#, r#"a "`b`""#, "a $B", r#"a "${B}""#, "a <(b)", "a $((1))", "a $[1]"];
    let expansions = ["a *", "a b?", "a {b,c}", "a {1..3}", "a ~/b", r"a $'\x62'", "A=1 b", "a\\\nb", "export A=1"];
    let redirections = ["a > b", "a 2>&1", "a <b", "> b a", "a <<E\nb\nE", "a <<< b", "a>b"];
    let wrapped = ["sh -c 'a; b'", "./sh -c a", "env sh -c 'a; b'", "bash -xc 'a; b'", "eval 'a; b'"];
    let broken = ["", " ", "a 'b", "a\0b", "a )", &"$(".repeat(8000), &format!("a {}; b", "x".repeat(20_000))];
    for line in [&chains[..], &substitutions, &expansions, &redirections, &wrapped, &broken].concat() {
        assert_eq!(run(&rules, line), None, "{line:?}");
    }
}

#[test]
fn the_shell_reads_a_plain_command_as_the_rules_do() {
    let scratch = tempfile::tempdir().unwrap();
    let shell = which::which("bash").unwrap_or_else(|_| "/bin/sh".into());
    let pieces = prop::sample::select("qq   ''\"\"\\\\\n\r\t;&|<>()$`#{},=1!-é".chars().collect::<Vec<_>>());
    let config = Config { cases: 4000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&prop::collection::vec(pieces, 1..9), |tail| {
        let line = format!("printf '[%s]' q{}", String::from_iter(tail));
        let script = command::Script::parse(&line);
        if script.is_plain {
            let ran = std::process::Command::new(&shell).args(["-c", &line]).current_dir(&scratch).output().unwrap();
            let expected: String = script.commands[0][2..].iter().map(|word| format!("[{word}]")).collect();
            prop_assert_eq!((String::from_utf8(ran.stdout).unwrap(), ran.stderr), (expected, Vec::new()));
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn deny_beats_ask_beats_allow_however_the_command_is_written() {
    let rules = rules(json!([
        {"effect": "allow", "command": ["git *", "cargo {test,build}", "cat *", "sudo *"]},
        {"effect": "deny", "command": "git push"},
        {"effect": "ask", "command": ["git commit", "git push"]},
        {"effect": "deny", "path": "**/.env"},
    ]));
    for (line, effect) in [
        ("git", Some(Allow)),
        ("git status -s", Some(Allow)),
        ("cargo test", Some(Allow)),
        ("cargo test --config x", None),
        ("./git status", None),
        ("gitk", None),
        ("git commit -m x", Some(Ask)),
        ("git push origin main", Some(Deny)),
        (r#"/usr/bin/git "pu"s\h"#, Some(Deny)),
        ("ls && A=1 git push > log", Some(Deny)),
        ("echo $(git push)", Some(Deny)),
        ("bash -c 'cd x; git push'", Some(Deny)),
        ("git -C app push", Some(Ask)),
        ("sudo su -c 'git push'", Some(Ask)),
        ("cat app/.env", Some(Ask)),
    ] {
        assert_eq!(run(&rules, line), effect, "{line}");
    }
    assert_eq!(run(&rules, ["git", "log", "a;b"]), Some(Allow));
    assert_eq!(run(&rules, ["bash", "-lc", "git push"]), Some(Deny));
    assert_eq!(
        judge(&rules, json!({"kind": "execute", "rawInput": {"command": "git", "args": ["push"]}}), "/w"),
        Some(Deny)
    );
    assert_eq!(judge(&rules, json!({"kind": "execute", "title": "git push"}), "/w"), Some(Deny));
    assert_eq!(judge(&rules, json!({"kind": "execute", "title": "git status"}), "/w"), None);
    assert_eq!(judge(&rules, json!({"kind": "other", "rawInput": {"command": "git status"}}), "/w"), None);
}

#[test]
fn paths_are_resolved_before_they_are_matched() {
    let scratch = tempfile::tempdir().unwrap();
    let base = scratch.path().canonicalize().unwrap();
    let cwd = base.join("w[1]");
    std::fs::create_dir_all(cwd.join("src/deep")).unwrap();
    for (link, target) in [("src/out", "../../out"), ("docs", "../docs"), ("src/a.pem", "a"), ("keys", "src/deep/k")] {
        symlink(target, cwd.join(link)).unwrap();
    }
    let rules = rules(json!([
        {"effect": "allow", "kind": "edit", "path": ["src/**", "./docs", "*.md", base.join("tmp/*")]},
        {"effect": "deny", "path": ["src/*.pem", "keys/**", "~/.ssh"]},
    ]));
    for (paths, effect) in [
        (&["src/new/a.rs", "README.md", "../tmp/a"][..], Some(Allow)),
        (&["src/a.rs", "other/README.md"], None),
        (&["src/../Cargo.toml"], None),
        (&["src/out/a"], None),
        (&["docs/a"], None),
        (&["src/a.rs", ""], None),
        (&[], None),
        (&["src/a.rs", "src/absent/../b.pem"], Some(Deny)),
        (&["src/a.pem"], Some(Deny)),
        (&["src/deep/k/a"], Some(Deny)),
        (&["~/.ssh/config"], Some(Deny)),
        (&["src/deep"], Some(Ask)),
    ] {
        let locations: Vec<_> = paths.iter().map(|path| json!({"path": path})).collect();
        assert_eq!(judge(&rules, json!({"kind": "edit", "locations": locations}), &cwd), effect, "{paths:?}");
    }
    let elsewhere = json!({"kind": "edit", "locations": [{"path": "src/a"}], "rawInput": {"file_path": "/etc/a"}});
    assert_eq!(judge(&rules, elsewhere, &cwd), None);
}

#[test]
fn a_request_with_no_known_target_is_never_allowed() {
    let rules = rules(json!([{"effect": "allow", "kind": KINDS}]));
    for kind in KINDS {
        assert_eq!(judge(&rules, json!({"kind": kind, "title": "ls", "rawInput": {"x": 1}}), "/w"), None, "{kind}");
    }
    assert_eq!(judge(&rules, json!({"kind": "fetch", "rawInput": {"url": "https://example.org"}}), "/w"), Some(Allow));
    assert_eq!(judge(&rules, json!(7), "/w"), None);
}

/// `recorded.jsonl` holds what the five agents sent when told to write, read and run in `/w`.
#[test]
fn the_requests_of_real_agents_are_understood() {
    let tables = |effect| {
        json!([
            {"name": "write", "effect": effect, "kind": "edit", "path": "sub/*.txt"},
            {"name": "read", "effect": effect, "kind": ["read", "other"], "path": "/elsewhere"},
            {"name": "run", "effect": effect, "command": "touch 'b c.txt'"},
        ])
    };
    for effect in [Allow, Ask, Deny] {
        let judged = include_str!("recorded.jsonl").lines().map(|line| {
            let (agent, call): (String, Json) = serde_json::from_str(line).unwrap();
            let verdict = rules(tables(effect)).judge(&call, "/w".as_ref()).expect(line);
            assert_eq!(verdict.effect, effect, "{line}");
            format!("{agent} {}", verdict.rule)
        });
        assert_eq!(
            judged.collect::<Vec<_>>().join(", "),
            "qwen write, qwen read, qwen run, gemini write, gemini run, claude write, claude read, claude run, \
             codex write, opencode write, opencode read, opencode run"
        );
    }
}

#[test]
fn a_faulty_rule_is_refused_with_its_cause() {
    for (table, cause) in [
        (json!({"effect": "allow", "paths": "a"}), "unknown field `paths`"),
        (json!({"effect": "allow", "kind": "read", "path": []}), "empty"),
        (json!({"effect": "allow", "path": "a"}), "`rule 1: a`: an allow rule needs"),
        (json!({"effect": "allow", "command": "rm *", "path": "a"}), "cannot limit"),
        (json!({"effect": "deny", "kind": "write"}), "the kinds are"),
        (json!({"effect": "deny", "path": "a/[b"}), "unclosed"),
        (json!({"effect": "deny", "path": "{a,b".repeat(99) + &"}".repeat(99)}), "nested too deeply"),
        (json!({"effect": "deny", "path": "../a"}), "`..`"),
        (json!({"effect": "deny", "command": "curl * | sh"}), "one command"),
        (json!({"effect": "deny", "command": " "}), "empty"),
    ] {
        let error = match serde_json::from_value(table) {
            Ok(rule) => Rules::new(vec![rule]).unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn nothing_is_allowed_through_dots_or_in_another_directory() {
    let rules = rules(json!([{"effect": "allow", "kind": "read"}, {"effect": "allow", "command": "make test"}]));
    let make_in = |directory| json!({"kind": "execute", "rawInput": {"command": "make test", "directory": directory}});
    assert_eq!(judge(&rules, make_in("app"), "/w"), Some(Allow));
    assert_eq!(judge(&rules, make_in("/elsewhere"), "/w"), None);
    assert_eq!(judge(&rules, json!({"kind": "read", "rawInput": {"path": "link/../x"}}), "/w"), None);
}

#[test]
fn dots_do_not_lead_out_of_a_directory_that_a_command_pattern_names() {
    let rules = rules(json!([{"effect": "allow", "command": ["./scripts/*", "cat ../docs/*", "ls *"]}]));
    for line in ["./scripts/a/b.sh", "cat ../docs/a..b", "ls ../.."] {
        assert_eq!(run(&rules, line), Some(Allow), "{line}");
    }
    for line in ["./scripts/../../bin/reboot", "cat ../docs/../secret"] {
        assert_eq!(run(&rules, line), None, "{line}");
    }
}

#[test]
fn a_denied_path_is_noticed_from_where_the_command_runs_and_behind_an_option() {
    let rules = rules(json!([{"effect": "allow", "command": "grep *"}, {"effect": "deny", "path": "app/key"}]));
    let grep_in = |cwd| json!({"kind": "execute", "rawInput": {"command": "grep a key", "cwd": cwd}});
    assert_eq!(judge(&rules, grep_in("app"), "/w"), Some(Ask));
    assert_eq!(judge(&rules, grep_in("docs"), "/w"), Some(Allow));
    assert_eq!(run(&rules, "grep --file=app/key b"), Some(Ask));
}
