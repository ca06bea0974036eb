//! Reads from source text which modules use which, and which names a file has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The parts that each part uses.
pub type Graph = BTreeMap<String, BTreeSet<String>>;

/// A path such as `a::b`. One that begins with `crate` is absolute.
type ItemPath = Vec<String>;

/// The dependencies among the shipped crates, without those of their tests.
pub fn crate_graph(crates: &Path) -> Graph {
    let manifests = entries(crates).into_iter().map(|root| (name(&root), read(&root.join("Cargo.toml"))));
    let shipped = manifests.filter(|(_, manifest)| !manifest.contains("publish = false"));
    let used = |manifest: &str| {
        let tables = manifest.split("\n[").filter(|table| !table.starts_with("dev-"));
        let keys = tables.flat_map(str::lines).filter_map(|line| line.split(['.', ' ']).next());
        keys.filter(|key| key.starts_with("acpd")).map(Into::into).collect()
    };
    shipped.map(|(name, manifest)| (name, used(&manifest))).collect()
}

/// The uses among the modules in `src/scope`. The folder's own `lib.rs` or `mod.rs` may use them all.
pub fn module_graph(src: &Path, scope: &str) -> Graph {
    let folder = src.join(scope);
    let modules = entries(&folder).into_iter().filter(|path| !is_root(path) && !files(path).is_empty());
    let modules = Vec::from_iter(modules);
    let (prefix, re_exports) = (module_of(src, &folder), re_exports(src, &folder));
    let home = |mut path: ItemPath| {
        for length in 2..=prefix.len() + 1 {
            if let Some(target) = path.get(..length).and_then(|start| re_exports.get(start)) {
                path.splice(..length, target.clone());
            }
        }
        let used = path.strip_prefix(&prefix[..])?.first()?;
        modules.iter().map(|module| name(module)).find(|module| module == used)
    };
    let mut graph = Graph::new();
    for module in &modules {
        let used = files(module).into_iter().flat_map(|file| paths(src, &file, &code(&file))).filter_map(home);
        graph.entry(name(module)).or_default().extend(used.filter(|other| *other != name(module)));
    }
    graph
}

/// A file's code in lower case, followed by each of its paths in full, so that `std::{fs, io}` gives `std::fs`.
pub fn searchable(src: &Path, file: &Path) -> String {
    let code = code(file);
    let paths = paths(src, file, &code).into_iter().map(|path| path.join("::"));
    [code].into_iter().chain(paths).collect::<Vec<_>>().join("\n").to_lowercase()
}

/// The source files at or under `path`, without those of unit tests.
pub fn files(path: &Path) -> Vec<PathBuf> {
    match path.extension() {
        _ if name(path) == "tests" => Vec::new(),
        _ if path.is_dir() => entries(path).iter().flat_map(|entry| files(entry)).collect(),
        Some(extension) if extension == "rs" => vec![path.into()],
        _ => Vec::new(),
    }
}

/// Where each name leads that the root file of `folder`, or of a folder above it, imports.
fn re_exports(src: &Path, folder: &Path) -> BTreeMap<ItemPath, ItemPath> {
    let roots = folder.ancestors().take_while(|above| above.starts_with(src)).flat_map(entries);
    let mut found = BTreeMap::new();
    for root in roots.filter(|file| is_root(file)) {
        let code = code(&root);
        let imports = code.split("use ").skip(1).filter_map(|rest| rest.split(';').next());
        for path in imports.flat_map(|import| paths(src, &root, import)) {
            found.insert([module_of(src, &root), path[path.len() - 1..].into()].concat(), path);
        }
    }
    found
}

/// Every path in `text`, which is from `file`. Those that lead into the crate are made absolute.
fn paths(src: &Path, file: &Path, text: &str) -> Vec<ItemPath> {
    let (mut found, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(is_word) {
        rest = expand(&rest[start..], Vec::new(), &mut found);
    }
    let is_child = |first: &str| {
        is_root(file) && (file.with_file_name(first).is_dir() || file.with_file_name(format!("{first}.rs")).exists())
    };
    let absolute = |path: ItemPath| {
        let mut module = module_of(src, file);
        let up = path.iter().take_while(|segment| *segment == "super").count();
        if up == 0 && path[0] != "self" && !is_child(&path[0]) {
            return path;
        }
        module.truncate(module.len().saturating_sub(up));
        module.into_iter().chain(path.into_iter().skip(up).filter(|segment| segment != "self")).collect()
    };
    found.into_iter().filter(|path| path.len() > 1).map(absolute).collect()
}

/// Reads one path, or a group such as `a::{b, c::d}`, from the start of `text`. Returns the text after it.
fn expand<'a>(text: &'a str, mut path: ItemPath, found: &mut Vec<ItemPath>) -> &'a str {
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            rest = expand(rest.trim_start(), path.clone(), found);
            let Some(end) = rest.find([',', '}']) else { return "" };
            let (is_last, after) = (rest[end..].starts_with('}'), &rest[end + 1..]);
            if is_last {
                return after;
            }
            rest = after;
        }
    }
    let (word, rest) = text.split_at(text.find(|letter| !is_word(letter)).unwrap_or(text.len()));
    path.extend(Some(word.to_owned()).filter(|word| !word.is_empty() && (word != "self" || path.is_empty())));
    match rest.strip_prefix("::") {
        Some(rest) => expand(rest, path, found),
        None => {
            found.push(path);
            rest
        }
    }
}

/// The module that a file or folder is.
fn module_of(src: &Path, path: &Path) -> ItemPath {
    let steps = path.strip_prefix(src).unwrap().iter().map(Path::new).filter(|step| !is_root(step));
    ["crate".into()].into_iter().chain(steps.map(name)).collect()
}

/// The text of a file without its comments and unit tests.
fn code(file: &Path) -> String {
    let text = read(file);
    let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn is_root(file: &Path) -> bool {
    matches!(&*name(file), "lib" | "main" | "mod")
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into()
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}
