//! Finding a field that is read but never written, as with `#[serde(skip_serializing)]`.
//!
//! Its value would be there on a miss and gone on a hit, and comparing what serde writes can't show that.

use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::{
    field_probe::{SeenStruct, field_of},
    outline::Outline,
};

/// Whether a field is never written is a fact about its type, so it is found out once.
static KNOWN: LazyLock<RwLock<HashMap<SeenStruct, Option<&str>>>> = LazyLock::new(RwLock::default);

/// The path of such a field. `structs` are from decoding the value, which `decode` does again.
pub(crate) fn find(
    structs: &[SeenStruct],
    outline: &dyn Fn() -> Outline,
    decode: &dyn Fn(),
) -> Option<String> {
    // Generators such as protobuf's write their own visitors, and leave out fields that have their default.
    let is_derived = |seen: &&SeenStruct| seen.visitor.contains("__Visitor");
    structs.iter().filter(is_derived).find_map(|&seen| {
        let known = KNOWN.read().get(&seen).copied();
        let name = known.unwrap_or_else(|| {
            let name = never_written(seen, &outline(), decode);
            KNOWN.write().insert(seen, name);
            name
        })?;
        let (path, _) = outline().struct_like(seen.names)?;
        Some(format!("{path}.{name}"))
    })
}

fn never_written(
    SeenStruct { visitor, names }: SeenStruct,
    outline: &Outline,
    decode: &dyn Fn(),
) -> Option<&'static str> {
    let (_, written) = outline.struct_like(names)?;
    let (written, unwritten): (Vec<_>, Vec<_>) =
        names.iter().partition(|name| written.contains(name));
    if unwritten.is_empty() {
        return None;
    }
    let field = |name| field_of(visitor, name, decode);
    let written: Vec<_> = written.into_iter().map(field).collect();
    unwritten
        .into_iter()
        .find(|name| !written.contains(&field(name)))
}
