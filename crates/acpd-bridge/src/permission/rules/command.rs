//! The `command` condition: what a shell line would run.

use super::Fit;
use crate::workspace::pattern::compile;
use globset::GlobMatcher;
use tree_sitter::{Node, Parser};

/// Parsing runs on the daemon's thread. Of a longer line only this much is read, and it is never allowed.
const MAX_LINE_BYTES: usize = 16 * 1024;
/// How many layers of `sh -c` are opened.
const MAX_WRAPPERS: usize = 3;
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
const SYSTEM_DIRS: [&str; 4] = ["/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"];

#[derive(Debug, Default)]
pub struct Script {
    /// The words of every command in it, unquoted.
    pub commands: Vec<Vec<String>>,
    /// It is one command whose words are exactly what the program will get.
    pub is_plain: bool,
}

impl Script {
    pub fn parse(line: &str) -> Script {
        Self::parse_within(line, MAX_WRAPPERS)
    }

    fn parse_within(line: &str, wrappers: usize) -> Script {
        let source = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_matches([' ', '\t', '\n']);
        let mut parser = Parser::new();
        let tree =
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(source, None));
        let Some(tree) = tree else { return Script::default() };
        let root = tree.root_node();
        let is_one_command =
            root.child(0).is_some_and(|only| only.kind() == "command" && only.byte_range() == (0..source.len()));
        let mut script = Script { commands: Vec::new(), is_plain: is_one_command && line.len() <= MAX_LINE_BYTES };
        let mut unvisited = vec![root];
        while let Some(node) = unvisited.pop() {
            script.is_plain &= is_literal(node, source);
            if node.kind() == "command" {
                script.add(node, source, wrappers);
            }
            unvisited.extend(node.children(&mut node.walk()));
        }
        script
    }

    fn add(&mut self, command: Node, source: &str, wrappers: usize) {
        let mut cursor = command.walk();
        let parts = command
            .child_by_field_name("name")
            .into_iter()
            .chain(command.children_by_field_name("argument", &mut cursor));
        // A word with much nested in it stays out, or the line would be copied once per level.
        let unquote = |part: Node| shlex::split((part.descendant_count() < 64).then(|| text(part, source))?)?.pop();
        let words: Vec<_> = parts.map(|part| unquote(part).unwrap_or_default()).collect();
        // The grammar and a plain splitter differ on a few spellings, such as a line break inside a word.
        self.is_plain = self.is_plain && shlex::split(source).as_ref() == Some(&words);

        let is_shell = |word: &String| SHELLS.contains(&program_name(word));
        let is_script_flag = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        match &words[..] {
            [shell, flag, inner] if is_shell(shell) && matches!(flag.as_str(), "-c" | "-lc") && wrappers > 0 => {
                let inner = Self::parse_within(inner, wrappers - 1);
                let dir = &shell[..shell.len() - program_name(shell).len()];
                self.is_plain &= inner.is_plain && (dir.is_empty() || SYSTEM_DIRS.contains(&dir));
                self.commands.extend(inner.commands);
            }
            _ => {
                let hides_a_script = words.iter().skip_while(|word| !is_shell(word)).any(is_script_flag);
                self.is_plain &= !hides_a_script && !words.iter().any(|word| word == "eval");
                self.commands.push(words);
            }
        }
    }
}

/// Whether the shell takes this piece as it is written, apart from quotes.
fn is_literal(node: Node, source: &str) -> bool {
    let text = text(node, source);
    !node.is_missing()
        && match node.kind() {
            "program" | "command" | "command_name" | "concatenation" | "string" | "\"" | "raw_string" | "number" => {
                true
            }
            "string_content" => !text.contains(['$', '`']),
            "word" => !text.contains(['$', '`', '*', '?', '[', '{', '\n', '\r', '\0']) && !text.starts_with(['~', '=']),
            _ => false,
        }
}

fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

#[derive(Debug)]
pub struct CommandPattern {
    words: Vec<GlobMatcher>,
    /// It ended with a lone `*`, which stands for any further words.
    is_open: bool,
}

impl CommandPattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let mut words =
            shlex::split(text).filter(|words| !words.is_empty()).ok_or("it is empty or has an open quote")?;
        if words.iter().any(|word| word.starts_with(['|', '&', '<', '>']) || word.ends_with(';')) {
            return Err("a pattern is one command, with no chain or redirection".into());
        }
        let is_open = words.pop_if(|last| last == "*").is_some();
        let words = words.iter().map(|word| compile(word, false)).collect::<Result<_, _>>()?;
        Ok(CommandPattern { words, is_open })
    }

    /// For an allow rule: word for word. A pattern that names a directory, as `./scripts/*` does, is not left by `..`.
    pub fn covers(&self, script: &Script) -> bool {
        let [words] = &script.commands[..] else { return false };
        let climbs = |text: &str| text.split('/').filter(|name| *name == "..").count();
        let stays = |pattern: &str, word: &str| !pattern.contains('/') || climbs(word) <= climbs(pattern);
        let covers =
            |(pattern, word): (&GlobMatcher, &String)| pattern.is_match(word) && stays(pattern.glob().glob(), word);
        (words.len() == self.words.len() || (self.is_open && words.len() > self.words.len()))
            && self.words.iter().zip(words).all(covers)
    }

    /// For a deny or ask rule: any command of the script that begins so, wherever its program lies. The words in
    /// order with others between them, as in `sudo git -C app push`, are a doubt.
    pub fn fit(&self, script: &Script) -> Fit {
        let matches =
            |pattern: &GlobMatcher, word: &str| pattern.is_match(word) || pattern.is_match(program_name(word));
        let fit = |words: &Vec<String>| {
            let mut pieces = words.iter().flat_map(|word| word.split_whitespace());
            let mut leading = words.iter();
            if self.words.iter().all(|pattern| leading.next().is_some_and(|word| matches(pattern, word))) {
                Fit::Yes
            } else if self.words.iter().all(|pattern| pieces.any(|piece| matches(pattern, piece))) {
                Fit::Maybe
            } else {
                Fit::No
            }
        };
        script.commands.iter().map(fit).max().unwrap_or(Fit::No)
    }
}
