//! Finds the number that a name stands for.

use weir_yaml::quote;

use crate::quantity::{File, Quantity};

/// The most paths that an error lists.
const LISTED: usize = 30;

pub fn find(policy: &str, scenario: &str, name: &str) -> Result<(File, Quantity), String> {
    let in_file = |file, text| Quantity::all(text).into_iter().map(move |it| (file, it));
    let all: Vec<_> = in_file(File::Policy, policy)
        .chain(in_file(File::Scenario, scenario))
        .collect();
    if let Some(exact) = all.iter().find(|(_, it)| it.path == name) {
        return Ok(exact.clone());
    }
    let fitting: Vec<_> = all.iter().filter(|(_, it)| fits(&it.path, name)).collect();
    let (problem, choices) = match fitting[..] {
        [only] => return Ok(only.clone()),
        [] => ("is no number of these files", all.iter().collect()),
        _ => ("could be more than one number", fitting),
    };
    let paths = choices.iter().take(LISTED).map(|(_, it)| it.path.as_str());
    let paths = paths.collect::<Vec<_>>().join(", ");
    Err(format!("{} {problem}; name one of {paths}", quote(name)))
}

/// The name ends as the path does, and may leave out parts before that: `api.rate`.
fn fits(path: &str, name: &str) -> bool {
    let (mut parts, mut wanted) = (path.rsplit('.'), name.rsplit('.'));
    parts.next() == wanted.next() && wanted.all(|wanted| parts.any(|part| part == wanted))
}
