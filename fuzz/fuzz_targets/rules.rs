//! What rules allow is what a much simpler reading of the shell and of paths allows too. Their order does not matter,
//! and a further deny rule never loosens them.

#![no_main]

use acpd_bridge::permission::rules::{Effect, Rule, Rules};
use acpd_fuzz::SCRATCH;
use arbitrary::Arbitrary;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    Command(&'a str),
    Edit(&'a str),
    Pattern { path: &'a str, command: &'a str, subject: &'a str },
}

/// Its `src/out` is a link that leads out of `src`.
static CWD: LazyLock<PathBuf> = LazyLock::new(|| {
    let cwd = SCRATCH.join("workspace");
    std::fs::create_dir(cwd.join("src")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", cwd.join("src/out")).unwrap();
    cwd
});

fn tables() -> Vec<Rule> {
    let tables = json!([
        {"effect": "allow", "command": "git *"},
        {"effect": "allow", "kind": "edit", "path": "src"},
        {"effect": "deny", "command": "git push"},
        {"effect": "deny", "path": "**/.env"},
    ]);
    serde_json::from_value(tables).unwrap()
}

static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::new(tables()).unwrap());

fn judge(rules: &Rules, call: &Value) -> Option<Effect> {
    rules.judge(&call.clone().into(), &CWD).map(|verdict| verdict.effect)
}

fn run(line: &str) -> Value {
    json!({"kind": "execute", "rawInput": {"command": line}})
}

fn edit(path: &str) -> Value {
    json!({"kind": "edit", "locations": [{"path": path}]})
}

/// The words of a line in which a POSIX shell would do nothing but remove quotes.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = line.trim_matches([' ', '\t', '\n']).chars();
    while let Some(letter) = letters.next() {
        let mut add = |letter: Option<char>| word.get_or_insert_default().extend(letter);
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some('\''), _) => add(Some(letter)),
            (_, '\\') => match letters.next()? {
                '\n' => {}
                next if quote.is_none() || "$`\"\\".contains(next) => add(Some(next)),
                next => [letter, next].into_iter().for_each(|letter| add(Some(letter))),
            },
            (_, '$' | '`') => return None,
            (Some(_), _) => add(Some(letter)),
            (None, '\'' | '"') => {
                add(None);
                quote = Some(letter);
            }
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' | '*' | '?' | '[' | '{') => return None,
            (None, '#' | '~') if word.is_none() => return None,
            (None, _) => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

fn check_allowed_command(line: &str) {
    let words = plain_words(line).unwrap_or_else(|| panic!("{line:?} is not plain"));
    match &words[..] {
        [shell, flag, inner] if shell.ends_with("sh") && flag.ends_with('c') => check_allowed_command(inner),
        [program, arguments @ ..] => {
            assert_eq!(program, "git");
            assert!(arguments.iter().all(|word| word != "push" && word != ".env"), "{words:?}");
        }
        [] => panic!("an empty line"),
    }
}

fn check_allowed_edit(path: &str) {
    let mut names = Vec::new();
    for name in CWD.join(path).to_str().unwrap().split('/').map(String::from) {
        match name.as_str() {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
        assert!(!Path::new("/").join(names.join("/")).starts_with(CWD.join("src/out")));
    }
    assert!(Path::new("/").join(names.join("/")).starts_with(CWD.join("src")) && !names.contains(&".env".into()));
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let allows = |call| judge(&RULES, &call) == Some(Effect::Allow);
    match input {
        Input::Command(text) => {
            [text.into(), format!("git {text}")]
                .iter()
                .filter(|line| allows(run(line)))
                .for_each(|line| check_allowed_command(line));
        }
        Input::Edit(text) => {
            [text.into(), format!("src/{text}")]
                .iter()
                .filter(|path| allows(edit(path)))
                .for_each(|path| check_allowed_edit(path));
        }
        Input::Pattern { path, command, subject } => {
            let further = json!([{"effect": "deny", "path": path}, {"effect": "deny", "command": command}]);
            let mut tables = [tables(), serde_json::from_value(further).unwrap()].concat();
            let Ok(stricter) = Rules::new(tables.clone()) else { return };
            tables.reverse();
            let reversed = Rules::new(tables).unwrap();
            for call in [run(subject), edit(subject)] {
                assert!(judge(&stricter, &call) >= judge(&RULES, &call));
                assert_eq!(judge(&stricter, &call), judge(&reversed, &call));
            }
        }
    }
});
