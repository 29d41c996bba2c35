//! Finds import cycles between the modules of the product's crates.
//!
//! A module counts together with the modules inside it, so a parent and its children may use each
//! other, but siblings must not form a cycle. Re-exports are followed, and unit tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

/// The segments of a path from the crate's root.
type ItemPath = Vec<String>;
type Graph = BTreeMap<ItemPath, BTreeSet<ItemPath>>;

pub fn check(crates: &Path) -> Result<()> {
    let mut cycles = Vec::new();
    for entry in fs::read_dir(crates)? {
        let entry = entry?;
        if let Some(cycle) = find_cycle(&read_modules(&entry.path().join("src"))?)? {
            cycles.push(format!("{}: {cycle}", entry.file_name().display()));
        }
    }
    if !cycles.is_empty() {
        bail!("import cycle in {}", cycles.join("; "));
    }
    Ok(())
}

fn read_modules(src: &Path) -> Result<BTreeMap<ItemPath, String>> {
    let mut modules = BTreeMap::new();
    for entry in WalkDir::new(src) {
        let file = entry?.into_path();
        if file.extension().is_some_and(|it| it == "rs") && !file.ends_with("tests.rs") {
            let name = file.strip_prefix(src)?.with_extension("");
            let segments = name.iter().map(|it| it.display().to_string());
            let path = segments.filter(|it| !["mod", "lib", "main"].contains(&it.as_str()));
            modules.insert(path.collect(), fs::read_to_string(&file)?);
        }
    }
    Ok(modules)
}

fn find_cycle(modules: &BTreeMap<ItemPath, String>) -> Result<Option<String>> {
    let mut mentions = BTreeMap::new();
    for (module, text) in modules {
        let tokens = text.parse().map_err(|it| anyhow!("{module:?}: {it}"))?;
        let mut paths = Vec::new();
        collect_paths(tokens, &[], &mut paths);
        let paths = paths
            .iter()
            .filter_map(|path| absolute(module, path, modules));
        mentions.insert(module.clone(), Vec::from_iter(paths));
    }
    let mut graph = Graph::new();
    for (from, paths) in &mentions {
        for to in paths.iter().map(|path| defining_module(path, &mentions)) {
            if let Some(fork) = from.iter().zip(to).position(|(a, b)| a != b) {
                let targets = graph.entry(from[..=fork].to_vec()).or_default();
                targets.insert(to[..=fork].to_vec());
            }
        }
    }
    let mut done = BTreeSet::new();
    let mut starts = graph.keys();
    Ok(starts.find_map(|start| visit(start, &graph, &mut Vec::new(), &mut done)))
}

/// Gathers every path of two or more segments, with `a::{b, c}` expanded.
fn collect_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<ItemPath>) {
    let (mut path, mut colons) = (prefix.to_vec(), 0);
    let end_path = |path: &mut ItemPath, paths: &mut Vec<ItemPath>| {
        let ended = std::mem::replace(path, prefix.to_vec());
        paths.extend((ended.len() > prefix.len().max(1)).then_some(ended));
    };
    for token in tokens {
        let is_colon = matches!(&token, TokenTree::Punct(it) if it.as_char() == ':');
        match token {
            TokenTree::Group(_) if path == ["tests"] => path.clear(),
            TokenTree::Group(group) if colons == 2 => collect_paths(group.stream(), &path, paths),
            TokenTree::Group(group) => collect_paths(group.stream(), &[], paths),
            TokenTree::Ident(name) => {
                if colons != 2 {
                    end_path(&mut path, paths);
                }
                path.push(name.to_string());
            }
            _ => {}
        }
        colons = if is_colon { colons + 1 } else { 0 };
    }
    end_path(&mut path, paths);
}

/// `None` for a path that does not start in this crate.
fn absolute<T>(
    module: &[String],
    path: &[String],
    modules: &BTreeMap<ItemPath, T>,
) -> Option<ItemPath> {
    let supers = path.iter().take_while(|it| *it == "super").count();
    let is_child = || modules.contains_key(&[module, &path[..1]].concat());
    match path[0].as_str() {
        "crate" => Some(path[1..].to_vec()),
        "self" => Some([module, &path[1..]].concat()),
        "super" => Some(
            [
                &module[..module.len().checked_sub(supers)?],
                &path[supers..],
            ]
            .concat(),
        ),
        _ => is_child().then(|| [module, path].concat()),
    }
}

/// The module that a path leads into or, if that only re-exports the item, the one inside it that does not.
fn defining_module<'a>(
    path: &'a [String],
    mentions: &'a BTreeMap<ItemPath, Vec<ItemPath>>,
) -> &'a [String] {
    let mut prefixes = (0..=path.len()).rev().map(|length| &path[..length]);
    let module = prefixes
        .find(|it| mentions.contains_key(*it))
        .unwrap_or_default();
    let is_source = |other: &&ItemPath| {
        other.starts_with(module)
            && other.last() == path.get(module.len())
            && other.len() > module.len() + 1
            && mentions.contains_key(&other[..=module.len()])
    };
    match mentions
        .get(module)
        .and_then(|paths| paths.iter().find(is_source))
    {
        Some(source) => defining_module(source, mentions),
        None => module,
    }
}

fn visit<'a>(
    module: &'a ItemPath,
    graph: &'a Graph,
    stack: &mut Vec<&'a ItemPath>,
    done: &mut BTreeSet<&'a ItemPath>,
) -> Option<String> {
    if let Some(start) = stack.iter().position(|it| *it == module) {
        let cycle = stack[start..].iter().chain([&module]);
        return Some(Vec::from_iter(cycle.map(|it| it.join("::"))).join(" -> "));
    }
    if !done.insert(module) {
        return None;
    }
    stack.push(module);
    let mut targets = graph.get(module).into_iter().flatten();
    let cycle = targets.find_map(|target| visit(target, graph, stack, done));
    stack.pop();
    cycle
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycle(files: &[(&str, &str)]) -> Option<String> {
        let path = |name: &str| name.split_terminator('/').map(String::from).collect();
        let modules = files
            .iter()
            .map(|(name, text)| (path(name), text.to_string()));
        find_cycle(&modules.collect()).unwrap()
    }

    #[test]
    fn finds_cycles_through_groups_inline_paths_and_re_exports() {
        let root = ("", "mod a; mod b; pub use b::Thing;");
        let a = ("a", "use crate::{Other, Thing};");
        let b = ("b", "fn f() { crate::a::g() }");
        assert_eq!(cycle(&[root, a, b]).unwrap(), "a -> b -> a");

        let (x, y) = (
            ("a/x", "use super::y::Y;"),
            ("a/y", "use crate::a::{x::X};"),
        );
        assert_eq!(cycle(&[root, a, x, y]).unwrap(), "a::x -> a::y -> a::x");
    }

    #[test]
    fn allows_parents_comments_and_unit_tests() {
        let a = ("a", "mod x; use x::X; use crate::b::B;");
        let b = (
            "b",
            "/// See [`crate::a::A`].\nmod tests { use crate::a::A; }",
        );
        assert_eq!(cycle(&[("", ""), a, ("a/x", "use super::A;"), b]), None);
    }
}
