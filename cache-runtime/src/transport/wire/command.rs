//! Commands and Lua scripts, encoded by their callers.

use std::{iter, ops::Range, sync::OnceLock};

use crc::{CRC_16_XMODEM, Crc};
use sha1_smol::Sha1;
use smallvec::SmallVec;

use super::{arguments::Arguments, interest::InterestHandle};

/// A Lua script, sent by its hash once the server knows it.
pub(crate) struct Script {
    source: &'static str,
    hash: OnceLock<String>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self {
            source,
            hash: OnceLock::new(),
        }
    }

    /// A call of the script on `keys`, which share a cluster slot.
    pub(crate) fn on(&'static self, keys: &[impl AsRef<[u8]>]) -> Command {
        let call = Command::empty("EVAL", Some(self), 512);
        keys.iter().fold(call, Command::key).end_section()
    }

    /// A call of a script that [serves many callers](Command::for_caller), each with one key.
    pub(crate) fn on_each(&'static self, key: &[u8]) -> Command {
        self.on(&[key; 0]).for_caller(&[key])
    }

    fn hash(&self) -> &str {
        self.hash
            .get_or_init(|| Sha1::from(self.source).digest().to_string())
    }
}

/// The words of a script call come in up to four sections: keys and arguments that callers can share,
/// and then this caller's own keys and arguments.
#[derive(Clone)]
pub(crate) struct Command {
    name: &'static str,
    words: Words,
    script: Option<&'static Script>,
    section_ends: SmallVec<[Position; 3]>,
    /// Where the key that chooses the server is among the bytes.
    routing_key: Option<Range<usize>>,
    /// The slot that chooses the server, for a command that names no key.
    chosen_slot: Option<u16>,
    /// It follows an `ASK` redirect.
    is_asking: bool,
    /// If it [starts work](Self::starting).
    interest: Option<InterestHandle>,
}

#[derive(Clone)]
struct Words {
    bytes: Vec<u8>,
    count: usize,
}

#[derive(Clone, Copy, Default)]
struct Position {
    bytes: usize,
    words: usize,
}

impl Command {
    pub(crate) fn new(name: &'static str) -> Self {
        Self::with_room(name, 0)
    }

    /// For a command that will carry a value of so many bytes. Growing later would take the allocator's lock.
    pub(crate) fn with_room(name: &'static str, bytes: usize) -> Self {
        Self::empty(name, None, 192 + bytes).arg(name)
    }

    fn empty(name: &'static str, script: Option<&'static Script>, room: usize) -> Self {
        Self {
            name,
            words: Words {
                bytes: Vec::with_capacity(room),
                count: 0,
            },
            script,
            section_ends: SmallVec::new(),
            routing_key: None,
            chosen_slot: None,
            is_asking: false,
            interest: None,
        }
    }

    /// Adds an argument that names a key. The first one decides which server gets the command.
    pub(crate) fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        let key = key.as_ref();
        self.words.add(key);
        let end = self.words.bytes.len() - 2;
        self.routing_key.get_or_insert(end - key.len()..end);
        self
    }

    /// Sends a command that names no key, such as `INFO`, to the server that holds `key`.
    pub(crate) fn routed_by(mut self, key: &[u8]) -> Self {
        self.chosen_slot = Some(slot_of(key));
        self
    }

    /// Marks a command that only starts work. It gives way to others, and isn't sent once the interest has ended.
    pub(crate) fn starting(mut self, interest: InterestHandle) -> Self {
        self.interest = Some(interest);
        self
    }

    pub(crate) fn arg(mut self, arg: impl Arguments) -> Self {
        arg.for_each_word(&mut |word| self.words.add(word));
        self
    }

    /// Adds one argument that is made of these pieces.
    pub(crate) fn joined(mut self, pieces: &[&[u8]]) -> Self {
        let (bytes, length) = (&mut self.words.bytes, pieces.iter().map(|p| p.len()).sum());
        bytes.reserve(length + 16);
        put_length(bytes, b'$', length);
        for piece in pieces.iter().chain([&&b"\r\n"[..]]) {
            bytes.extend_from_slice(piece);
        }
        self.words.count += 1;
        self
    }

    /// Starts this caller's own part of a script call: these keys, and the arguments that follow.
    ///
    /// Calls that are ready together, and are alike up to here, are merged. The script gets the shared
    /// keys and then each caller's, and the arguments likewise. It answers with one item for each
    /// caller. If it fails as a whole, each part is sent again alone, so a part must be safe to repeat.
    pub(crate) fn for_caller(self, keys: &[&[u8]]) -> Self {
        let call = keys.iter().fold(self.end_section(), Self::key);
        call.end_section()
    }

    fn end_section(mut self) -> Self {
        self.section_ends.push(self.end());
        self
    }

    fn end(&self) -> Position {
        Position {
            bytes: self.words.bytes.len(),
            words: self.words.count,
        }
    }

    /// The bytes of a section, and its number of words.
    fn section(&self, number: usize) -> (&[u8], usize) {
        let end_of = |number| self.section_ends.get(number).copied().unwrap_or(self.end());
        let start = number.checked_sub(1).map(end_of).unwrap_or_default();
        let end = end_of(number);
        let bytes = &self.words.bytes[start.bytes..end.bytes];
        (bytes, end.words - start.words)
    }
}

impl Command {
    pub(in crate::transport) fn name(&self) -> &'static str {
        self.name
    }

    pub(in crate::transport) fn size(&self) -> usize {
        self.words.bytes.len()
    }

    pub(in crate::transport) fn interest(&self) -> Option<&InterestHandle> {
        self.interest.as_ref()
    }

    pub(in crate::transport) fn script(&self) -> Option<&'static Script> {
        self.script
    }

    pub(in crate::transport) fn first_key(&self) -> Option<&[u8]> {
        Some(&self.words.bytes[self.routing_key.clone()?])
    }

    pub(in crate::transport) fn slot(&self) -> Option<u16> {
        let slot = self.first_key().map(slot_of);
        slot.or(self.chosen_slot)
    }

    pub(in crate::transport) fn is_asking(&self) -> bool {
        self.is_asking
    }

    pub(in crate::transport) fn asking(self, is_asking: bool) -> Self {
        Self { is_asking, ..self }
    }

    /// What other calls of the script must share to be merged with this one, if any can be.
    pub(in crate::transport) fn shared_part(&self) -> Option<&[u8]> {
        let [_, shared, _] = self.section_ends[..] else {
            return None;
        };
        Some(&self.words.bytes[..shared.bytes])
    }

    /// Writes this command, merged with `others`. With `by_hash`, the server is taken to know the script.
    pub(in crate::transport) fn write<'a>(
        &'a self,
        others: impl Iterator<Item = &'a Self> + Clone,
        by_hash: bool,
        out: &mut Vec<u8>,
    ) {
        let Some(script) = self.script else {
            put_array(out, self.words.count);
            return out.extend_from_slice(&self.words.bytes);
        };
        let callers = iter::once(self).chain(others);
        let sections = |shared, own| {
            iter::once(self.section(shared)).chain(callers.clone().map(move |c| c.section(own)))
        };
        let (keys, arguments) = (sections(0, 2), sections(1, 3));
        let key_count: usize = keys.clone().map(|(_, words)| words).sum();
        let argument_count: usize = arguments.clone().map(|(_, words)| words).sum();
        put_array(out, 3 + key_count + argument_count);
        let (name, text) = if by_hash {
            ("EVALSHA", script.hash())
        } else {
            ("EVAL", script.source)
        };
        for word in [name, text, itoa::Buffer::new().format(key_count)] {
            put_word(out, word.as_bytes());
        }
        for (bytes, _) in keys.chain(arguments) {
            out.extend_from_slice(bytes);
        }
    }

    /// Writes this command alone, in a form that needs no loaded script.
    pub(in crate::transport) fn write_alone(&self, out: &mut Vec<u8>) {
        self.write(iter::empty(), false, out);
    }
}

/// The key's slot in a cluster. If it has text between a `{` and the next `}`, only that counts.
pub(in crate::transport) fn slot_of(key: &[u8]) -> u16 {
    static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    let tag = || {
        let after = &key[key.iter().position(|byte| *byte == b'{')? + 1..];
        Some(&after[..after.iter().position(|byte| *byte == b'}')?]).filter(|tag| !tag.is_empty())
    };
    CRC.checksum(tag().unwrap_or(key)) % 16384
}

/// Starts a command of so many words.
pub(in crate::transport) fn put_array(out: &mut Vec<u8>, words: usize) {
    put_length(out, b'*', words);
}

pub(in crate::transport) fn put_word(out: &mut Vec<u8>, word: &[u8]) {
    put_length(out, b'$', word.len());
    out.extend_from_slice(word);
    out.extend_from_slice(b"\r\n");
}

fn put_length(out: &mut Vec<u8>, kind: u8, length: usize) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

impl Words {
    fn add(&mut self, word: &[u8]) {
        put_word(&mut self.bytes, word);
        self.count += 1;
    }
}
