//! A value's structure without its data, for saying where in it something is wrong.
//!
//! A path starts with `value`, and goes on with `.field`, or `[]` for an item of a list, set or map. It holds
//! no index, map key or variant, because those are data.

use foldhash::HashSet;

const ROOT: &str = "value";

#[derive(Default)]
pub(crate) struct Outline {
    /// `None` for an item.
    pub(super) field: Option<&'static str>,
    pub(super) hash: u64,
    /// What may keep a codec from writing this part, or from reading it back.
    pub(super) hazard: Option<&'static str>,
    pub(super) is_compound: bool,
    /// It is a map's value, under such a key.
    pub(super) has_compound_key: bool,
    pub(super) parts: Vec<Outline>,
}

impl Outline {
    pub(super) fn of_parts(parts: Vec<Self>) -> Self {
        let has_compound_keys = parts.iter().any(|part| part.has_compound_key);
        Self {
            hazard: has_compound_keys.then_some("it is a map whose keys aren't text or numbers"),
            is_compound: true,
            parts,
            ..Self::default()
        }
    }

    /// The path of the innermost part in which the two differ, if they do.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let (mut fields, mut pair) = (Vec::new(), (self, other));
        (self.hash != other.hash).then_some(())?;
        while pair.0.is_compound && pair.1.is_compound {
            let (ours, theirs) = (pair.0.part_not_in(pair.1), pair.1.part_not_in(pair.0));
            fields.extend(ours.or(theirs).map(|part| part.field));
            match ours.zip(theirs) {
                Some((ours, theirs)) if ours.field == theirs.field => pair = (ours, theirs),
                _ => break,
            }
        }
        Some(path(fields))
    }

    fn part_not_in(&self, other: &Self) -> Option<&Self> {
        let identity = |part: &Self| (part.field, part.hash);
        let theirs: HashSet<_> = other.parts.iter().map(identity).collect();
        self.parts
            .iter()
            .find(|part| !theirs.contains(&identity(part)))
    }

    /// The first part that a codec may have failed on, and why.
    pub(crate) fn hazard(&self) -> Option<(String, &'static str)> {
        let mut found = None;
        self.visit(ROOT, &mut |path, part| {
            found = found
                .take()
                .or_else(|| Some((path.to_owned(), part.hazard?)));
        });
        found
    }

    fn visit(&self, path: &str, act: &mut impl FnMut(&str, &Self)) {
        act(path, self);
        for part in &self.parts {
            part.visit(&step(path, part.field), act);
        }
    }
}

pub(crate) fn path(fields: impl IntoIterator<Item = Option<&'static str>>) -> String {
    let step = |path: String, field| step(&path, field);
    fields.into_iter().fold(ROOT.to_owned(), step)
}

fn step(path: &str, field: Option<&str>) -> String {
    match field {
        Some(field) => format!("{path}.{field}"),
        // A long chain of lists would say nothing more.
        None if path.ends_with("[][][]") => path.to_owned(),
        None => format!("{path}[]"),
    }
}
