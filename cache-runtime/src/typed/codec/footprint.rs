//! An estimate of the memory that a decoded value takes, from what serde sees of it.
//!
//! The encoded size won't do: a `serde_json::Value` can take fifteen times its JSON.

/// A `String`, a `Vec` or a map, without what it points to.
const HANDLE: usize = 24;

/// What the allocator adds to each block, and the smallest block.
const BLOCK_OVERHEAD: usize = 16;
const SMALLEST_BLOCK: usize = 32;

/// A `BTreeMap` makes room for this many entries at a time.
const SMALLEST_MAP: usize = 11;

#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// The value's own size, as part of whatever holds it.
    inline: usize,
    heap: usize,
}

/// Where a value keeps its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Inline,
    List,
    Map,
}

impl Footprint {
    pub(crate) fn bytes(self) -> usize {
        self.inline + self.heap
    }

    pub(super) fn inline(inline: usize) -> Self {
        Self { inline, heap: 0 }
    }

    pub(super) fn of_text(length: usize) -> Self {
        Self {
            inline: HANDLE,
            heap: block(length),
        }
    }

    /// The real size shows padding and enum tags. But serde often passes only a reference or a `Box`.
    pub(super) fn take_at_least(&mut self, real_size: usize) {
        self.inline = self.inline.max(real_size);
    }

    pub(super) fn add(&mut self, mut part: Self, real_size: usize, storage: Storage) {
        // A list passes references to its items, whose size says nothing.
        if storage != Storage::List {
            part.take_at_least(real_size);
        }
        self.inline += part.inline;
        self.heap += part.heap;
    }

    /// From the sum of `count` parts.
    pub(super) fn of_whole(self, storage: Storage, count: usize) -> Self {
        // A collection that is decoded item by item doubles its room as it grows.
        let room = match storage {
            Storage::Inline => return self,
            Storage::List => count.next_power_of_two().max(4),
            Storage::Map if count <= SMALLEST_MAP => SMALLEST_MAP,
            Storage::Map => 2 * count,
        };
        let per_item = self.inline.checked_div(count).unwrap_or(0);
        Self {
            inline: HANDLE,
            heap: self.heap + block(per_item * room),
        }
    }
}

fn block(bytes: usize) -> usize {
    match bytes {
        0 => 0,
        _ => (bytes + BLOCK_OVERHEAD).max(SMALLEST_BLOCK),
    }
}
