//! Making any text safe inside a Redis key.

use smallvec::{Array, SmallVec};

const HEX: &[u8; 16] = b"0123456789ABCDEF";

/// Appends `text` with `%XX` for every byte that could separate key parts, choose a cluster slot or act
/// as a `SCAN` pattern. ASCII letters and digits, `-_.@+/` and everything beyond ASCII stay.
pub(crate) fn escape_into<A: Array<Item = u8>>(out: &mut SmallVec<A>, text: &str) {
    if text.bytes().all(is_plain) {
        return out.extend_from_slice(text.as_bytes());
    }
    for byte in text.bytes() {
        if is_plain(byte) {
            out.push(byte);
        } else {
            out.push(b'%');
            hex_into(out, &[byte]);
        }
    }
}

pub(super) fn hex_into<A: Array<Item = u8>>(out: &mut SmallVec<A>, bytes: &[u8]) {
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|half| HEX[usize::from(half)]);
    out.extend(bytes.iter().flat_map(digits));
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'@' | b'+' | b'/' | 0x80..)
}
