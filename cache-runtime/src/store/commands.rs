//! The commands that change entries and tags.

use std::time::{Duration, SystemTime};

use crate::{
    protocol::{self, Claim, Entry, EraBits, HEAD_SIZE, ServerTime, Term, Token},
    transport::{Command, Script},
};

macro_rules! script {
    ($($file:literal),+) => {
        Script::new(concat!(
            include_str!("../transport/clock.lua"),
            include_str!("lua/entry.lua"),
            $(include_str!(concat!("lua/", $file))),+
        ))
    };
}

static ACQUIRE: Script = script!("acquire.lua");
static RENEW: Script = script!("renew.lua");
static STORE: Script = script!("store.lua");
static RELEASE: Script = script!("release.lua");
static RESTORE: Script = script!("restore.lua");
static DROP_LIST: Script = script!("drop_list.lua");
static TAG: Script = script!("tag_key.lua", "tag.lua");
static EXTEND_TAG: Script = script!("tag_key.lua", "extend_tag.lua");
static EVICT_TAG: Script = script!("tag_key.lua", "evict_tag.lua");

/// How far a tag outlives its entries. One that expires early only causes misses.
const TAG_MARGIN: Duration = Duration::from_hours(1);

/// The same for a list of dependencies, which is written a moment before its entries.
const LIST_MARGIN: Duration = Duration::from_secs(10);

/// Each token goes out in one command only. So a command that arrives late can't bring back a lease
/// that someone is loading under, or a tag that entries are stamped with.
pub(crate) fn new_token(era: EraBits) -> Token {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let micros = since_epoch.as_micros().try_into().unwrap_or(0);
    let token = Token::new(rand::random(), micros);
    era.map_or(token, |[mark, _]| token.in_era(mark))
}

/// `seen` is how the key began when it was read. `kept` is a value from that reading that is to stay.
pub(crate) fn acquire(
    key: &[u8],
    claim: Claim,
    (seen, kept): (&[u8], Option<&[u8]>),
    (token, stamp): (Token, &[u8]),
    term: Term,
) -> Command {
    let lease = match (claim, kept) {
        (Claim::Replace, Some(kept)) => protocol::lease_with_older(token, stamp, kept).into(),
        _ => protocol::lease_entry(token, stamp),
    };
    let (life, keeps_a_value) = (millis(term.length()), u8::from(kept.is_some()));
    let set = || Command::new("SET").key(key).arg((&*lease, "PX", life));
    let script = |claim: &str, seen: &[u8]| {
        ACQUIRE
            .on_each(key)
            .arg((claim, seen, &*lease, life, keeps_a_value))
    };
    match claim {
        Claim::Create => set().arg("NX"),
        Claim::CreateOrRead => set().arg(("NX", "GET")),
        Claim::Swap => set().arg("GET"),
        Claim::Replace => script("replace", seen),
        Claim::Beside(_) => script("beside", seen),
        Claim::TakeOver(slow) => script("take over", &slow.0),
    }
}

pub(crate) fn renew(key: &[u8], token: Token, term: Term) -> Command {
    RENEW
        .on_each(key)
        .arg((&token.0[..], millis(term.length())))
}

/// How long a value is fresh, and how long it is kept after that.
#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub(crate) fresh: Duration,
    pub(crate) stale: Duration,
    /// Until when the older value beside it needs the key, in Unix milliseconds.
    pub(crate) older_until: u64,
}

/// `entry` is from [`protocol::value_entry`]. The answer is Redis's clock, or 0 if the lease is gone.
pub(crate) fn store(key: &[u8], token: Token, life: Lifetime, entry: &[u8]) -> Command {
    let life = [millis(life.fresh), millis(life.stale), life.older_until].map(u64::to_be_bytes);
    let call = STORE.on_each(key).arg((&token.0[..], life.as_flattened()));
    call.joined(&[entry.get(HEAD_SIZE..).unwrap_or_default()])
}

/// The same for a bare lease that hasn't been taken over, on a server that has `SET … IFEQ`.
pub(crate) fn store_by_set(
    key: &[u8],
    (token, stamp): (Token, &[u8]),
    life: Lifetime,
    entry: &[u8],
    now: ServerTime,
) -> Command {
    let fresh_until = now.0.saturating_add(millis(life.fresh));
    let usable_until = fresh_until.saturating_add(millis(life.stale));
    let head = protocol::value_head(token, [fresh_until, usable_until].map(ServerTime));
    let (lease, expiry) = (
        protocol::lease_entry(token, stamp),
        usable_until.max(life.older_until),
    );
    let set = Command::with_room("SET", key.len() + entry.len() + lease.len()).key(key);
    set.joined(&[&head, entry.get(HEAD_SIZE..).unwrap_or_default()])
        .arg(("IFEQ", &*lease, "PXAT", expiry))
}

/// Gives up a lease, and puts back the value that it replaced.
pub(crate) fn restore(key: &[u8], token: Token, replaced: &Entry<'_>) -> Command {
    let arguments = (&token.0[..], replaced.bytes, replaced.expiry().0);
    RESTORE.on_each(key).arg(arguments)
}

/// Gives up a lease. An old value beside it stays, and isn't reloaded during the pause.
pub(crate) fn release(key: &[u8], token: Token, pause: Duration) -> Command {
    RELEASE.on_each(key).arg((&token.0[..], millis(pause)))
}

/// Gives up a lease, and removes any old value with it.
pub(crate) fn discard(key: &[u8], token: Token) -> Command {
    RELEASE.on_each(key).arg((&token.0[..], ""))
}

/// For a list of dependencies, whose entries are about to be stored for this long.
pub(crate) fn store_list(key: &[u8], list: &[u8], entry_life: Duration) -> Command {
    let life = millis(entry_life + LIST_MARGIN);
    Command::new("SET").key(key).arg((list, "PX", life))
}

pub(crate) fn drop_list(key: &[u8], token: Token) -> Command {
    DROP_LIST.on_each(key).arg(&token.0[..])
}

/// With an era, a token of another era is replaced.
pub(crate) fn ensure_tag(tag: &[u8], era: EraBits) -> Command {
    let marks = era.map(|marks| marks.map(u32::to_be_bytes));
    let marks = marks.as_ref().map_or(&[][..], |marks| marks.as_flattened());
    let token = new_token(era).for_tag();
    TAG.on_each(tag)
        .arg((&token.0[..], millis(TAG_MARGIN), marks))
}

/// Leaves a key that the cache didn't write.
pub(crate) fn evict_tag(tag: &[u8]) -> Command {
    EVICT_TAG.on_each(tag)
}

/// Keeps a tag for longer than an entry that lives this long.
pub(crate) fn extend_tag(tag: &[u8], entry_life: Duration) -> Command {
    let (needed, extended) = (entry_life + TAG_MARGIN / 2, entry_life * 2 + TAG_MARGIN);
    EXTEND_TAG
        .on_each(tag)
        .arg((millis(needed), millis(extended)))
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
