//! The rules of the crate's layout. Each gives a line for every place that breaks it.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    imports::{Import, imports},
    modules::{Modules, Path},
};

const LEAVES: [&str; 6] = [
    "compound",
    "error",
    "key",
    "limits",
    "observe",
    "task_local",
];

const HELPERS: [&str; 3] = ["codes", "serial", "stock"];

/// What a top-level module may use, besides itself and the leaves.
fn layers_below(layer: &str) -> Option<&'static [&'static str]> {
    Some(match layer {
        "api" => &["typed", "store", "protocol", "transport"],
        "typed" => &["store", "protocol", "transport"],
        "model" => &["store", "protocol", "transport", "embedded"],
        "store" => &["protocol", "transport"],
        "protocol" | "transport" | "embedded" => &[],
        "helper" => &["transport"],
        _ if HELPERS.contains(&layer) => &["helper", "transport"],
        _ if LEAVES.contains(&layer) => &[],
        _ => return None,
    })
}

pub fn upward_imports(modules: &Modules) -> Vec<String> {
    let is_unplaced = |path: &&Path| path.len() == 1 && layers_below(&path[0]).is_none();
    let unplaced = modules.keys().filter(is_unplaced);
    let unplaced = unplaced.map(|path| format!("{} is in no layer", path[0]));
    let upward = imports(modules)
        .into_iter()
        .filter(|import| !is_allowed(import));
    unplaced
        .chain(upward.map(|import| import.to_string()))
        .collect()
}

fn is_allowed(import: &Import) -> bool {
    let (Some(user), Some(owner)) = (import.user.first(), import.owner.first()) else {
        return true;
    };
    let (user, owner) = (user.as_str(), owner.as_str());
    // A helper is made from a `Cache`, whose connection it borrows.
    let takes_a_cache = HELPERS.contains(&user) && import.item.as_deref() == Some("Cache");
    user == owner
        || takes_a_cache
        || LEAVES.contains(&owner)
        || layers_below(user).is_some_and(|below| below.contains(&owner))
}

/// A glob would hide from the other rules where a name comes from. One of an enum's variants doesn't.
pub fn glob_imports(modules: &Modules) -> Vec<String> {
    let mut found = Vec::new();
    for (path, module) in modules {
        for glob in &module.globs {
            if !glob[glob.len() - 1].starts_with(char::is_uppercase) {
                found.push(format!("{} uses {}::*", path.join("::"), glob.join("::")));
            }
        }
    }
    found
}

/// For each module, the siblings that it uses, with one import as an example.
type SiblingUses = BTreeMap<Path, BTreeMap<Path, Import>>;

/// A module stands for all that is inside it. A parent and its child may use each other.
pub fn sibling_cycles(modules: &Modules) -> Vec<String> {
    let mut graph = SiblingUses::new();
    for import in imports(modules) {
        let mut pairs = import.user.iter().zip(&import.owner);
        if let Some(depth) = pairs.position(|(user, owner)| user != owner) {
            let (user, owner) = (
                import.user[..=depth].to_vec(),
                import.owner[..=depth].to_vec(),
            );
            graph
                .entry(user)
                .or_default()
                .entry(owner)
                .or_insert(import);
        }
    }
    graph
        .keys()
        .filter_map(|first| cycle_from(first, &graph))
        .collect()
}

/// The shortest cycle in which this module's name sorts first, so that no cycle is reported twice.
fn cycle_from(first: &Path, uses: &SiblingUses) -> Option<String> {
    let (mut queue, mut seen) = (VecDeque::from([(first, Vec::new())]), Vec::new());
    while let Some((module, steps)) = queue.pop_front() {
        for (next, import) in uses.get(module).into_iter().flatten() {
            let steps = [&steps[..], &[import.to_string()]].concat();
            if next == first {
                return Some(steps.join(", and "));
            }
            if next > first && !seen.contains(&next) {
                seen.push(next);
                queue.push_back((next, steps));
            }
        }
    }
    None
}

/// One module may define a name twice, under different `cfg`s.
pub fn repeated_type_names(modules: &Modules) -> Vec<String> {
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for (path, module) in modules {
        for name in &module.types {
            let owners = owners.entry(name).or_default();
            owners.push(path.join("::"));
            owners.dedup();
        }
    }
    owners.retain(|_, owners| owners.len() > 1);
    let describe = |(name, owners): (_, Vec<_>)| format!("{name} is in {}", owners.join(" and "));
    owners.into_iter().map(describe).collect()
}
