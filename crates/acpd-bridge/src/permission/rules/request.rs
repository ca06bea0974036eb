//! What a `toolCall` would touch, gathered from the places where agents put it.

use super::EXECUTE;
use super::command::Script;
use super::path::{RequestPath, from_home};
use acpd_wire::{Json, Object};
use std::path::{Component, Path, PathBuf};

/// Keys of `rawInput` that hold a path or a list of paths.
const PATH_KEYS: [&str; 12] = [
    "path",
    "paths",
    "file_path",
    "filePath",
    "filepath",
    "absolute_path",
    "notebook_path",
    "dir_path",
    "old_path",
    "new_path",
    "source",
    "destination",
];
/// Keys of `rawInput` that say where a command runs.
const DIRECTORY_KEYS: [&str; 4] = ["cwd", "workdir", "directory", "dir_path"];
/// Each costs a few system calls. A request with more is never allowed.
const MAX_PATHS: usize = 256;

pub struct Request<'a> {
    pub cwd: &'a Path,
    pub kind: String,
    /// What the agent says it will touch.
    pub paths: Vec<RequestPath>,
    pub script: Script,
    /// The command's words, read as paths from where it is to run.
    pub arguments: Vec<RequestPath>,
    /// Its target is known, and its command, if it has one, is plain.
    pub is_understood: bool,
}

impl<'a> Request<'a> {
    pub fn read(tool_call: &Json, cwd: &'a Path) -> Self {
        let call = tool_call.fields();
        let (kind, input) = (call.string("kind").unwrap_or_else(|| "other".into()), call.child("rawInput"));
        let place = |text: &String| RequestPath::new(&cwd.join(from_home(text)?));

        let named = named_paths(&call, &input);
        let paths: Vec<_> = named.iter().take(MAX_PATHS).filter_map(place).collect();
        let line = command_line(&call, &input);
        let mut script = line.as_deref().map(Script::parse).unwrap_or_default();
        if line.is_none() && kind == EXECUTE {
            // A title may be prose or cut short: enough to refuse by, but not to allow.
            script = Script { is_plain: false, ..Script::parse(&call.string("title").unwrap_or_default()) };
        }
        let words = script.commands.iter().flat_map(|words| words.iter().skip(1));
        let directories = DIRECTORY_KEYS.iter().filter_map(|key| input.string(key)).filter(|text| !text.is_empty());
        let directories: Vec<_> = directories.collect();
        let mut starts: Vec<_> = directories.iter().filter_map(|text| Some(cwd.join(from_home(text)?))).collect();
        if starts.is_empty() {
            starts.push(cwd.into());
        }
        // As in `--file=.env`, a path may follow a sign.
        let values = words
            .clone()
            .take(MAX_PATHS)
            .flat_map(|word| [Some(&**word), word.split_once('=').map(|(_, value)| value)]);
        let in_each_start = |path: PathBuf| starts.iter().filter_map(move |start| RequestPath::new(&start.join(&path)));
        let arguments = values.flatten().filter_map(from_home).flat_map(in_each_start).collect();

        let has_target = match kind.as_str() {
            EXECUTE => line.is_some(),
            "fetch" => input.string("url").is_some(),
            _ => !paths.is_empty(),
        };
        // A list of too many values is not parsed, and may name anything.
        let is_read = acpd_wire::check_limits(tool_call.text()) != Err(acpd_wire::OverLimit::Values);
        let is_whole = is_read && paths.len() == named.len() && words.count() <= MAX_PATHS;
        // After a link, the kernel and an agent that folds the dots first disagree on where `..` leads.
        let climbs = |text: &str| {
            let mut parts = Path::new(text).components();
            parts.any(|part| matches!(part, Component::Normal(_))) && parts.any(|part| part == Component::ParentDir)
        };
        let is_inside = |directory: String| {
            let resolved = |path: &Path| crate::workspace::resolve(path).ok();
            let directory =
                from_home(&directory).filter(|_| !climbs(&directory)).and_then(|path| resolved(&cwd.join(path)));
            directory.zip(resolved(cwd)).is_some_and(|(directory, cwd)| directory.starts_with(cwd))
        };
        let is_understood = has_target
            && is_whole
            && !named.iter().any(|path| climbs(path))
            && (line.is_none() || script.is_plain && directories.into_iter().all(is_inside));
        Request { cwd, kind, paths, script, arguments, is_understood }
    }
}

fn named_paths(call: &Object, input: &Object) -> Vec<String> {
    let items = |key| call.get::<Vec<Json>>(key).unwrap_or_default().into_iter().map(|item| item.fields());
    let diffs = items("content").filter(|item| item.string("type").as_deref() == Some("diff"));
    // An item without a path counts as one that cannot be resolved.
    let mut paths: Vec<_> =
        items("locations").chain(diffs).map(|item| item.string("path").unwrap_or_default()).collect();
    for key in PATH_KEYS {
        paths.extend(input.string(key).map(|path| vec![path]).or_else(|| input.get(key)).unwrap_or_default());
    }
    paths.sort_unstable();
    paths.dedup();
    paths
}

fn command_line(call: &Object, input: &Object) -> Option<String> {
    let quoted = |key| shlex::try_join(input.get::<Vec<String>>(key)?.iter().map(String::as_str)).ok();
    if input.is_empty() {
        // Gemini sends no `rawInput`; the title of its shell tool is the whole command.
        return call
            .string("title")
            .filter(|_| call.string("toolCallId").is_some_and(|id| id.starts_with("run_shell_command")));
    }
    let command = ["command", "cmd"].into_iter().find_map(|key| input.string(key).or_else(|| quoted(key)))?;
    match input.raw("args") {
        Some(_) => Some(format!("{command} {}", quoted("args")?)),
        None => Some(command),
    }
}
