//! Tags. A tag's key holds a token, and an entry is valid while the tokens in its stamp are current.

use std::{collections::BTreeMap, time::Duration};

use super::{
    format::Token,
    lease::{millis, nonce, script},
};
use crate::{
    Error,
    connection::{self, Command, Connection, ReadMode, Reading, RedisKey, Script},
};

static TAG: Script = script!("tag.lua");
static EXTEND: Script = Script::new(include_str!("lua/extend_tag.lua"));

/// How far a tag outlives its entries. One that expires early only causes misses.
const MARGIN: Duration = Duration::from_hours(1);

pub(super) fn token_in(reading: &Reading) -> Option<Token> {
    reading.bytes.as_deref()?.try_into().ok()
}

/// The tags' current tokens, in order, if they all have one.
pub(super) async fn read(
    connection: &Connection,
    tags: &[RedisKey],
) -> Result<Option<Vec<Token>>, Error> {
    if tags.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let readings = connection.read(tags.into(), ReadMode::Plain).await;
    readings
        .into_iter()
        .map(|reading| Ok(token_in(&reading?)))
        .collect()
}

/// Tokens of tags that are about to cover a load.
pub(super) struct Tokens(BTreeMap<RedisKey, Result<Token, Error>>);

impl Tokens {
    /// Reads the tags, and starts a new life for those that have no token.
    pub(super) async fn ensure(connection: &Connection, mut tags: Vec<RedisKey>) -> Self {
        tags.sort_unstable();
        tags.dedup();
        let commands = tags
            .iter()
            .map(|tag| TAG.on(&[tag]).arg(&nonce()).arg(millis(MARGIN)));
        let replies = connection.run(commands.collect()).await;
        Self(
            tags.into_iter()
                .zip(replies.into_iter().map(|reply| connection::parse(reply?)))
                .collect(),
        )
    }

    pub(super) fn of(&self, tags: &[RedisKey]) -> Result<Vec<Token>, Error> {
        tags.iter()
            .filter_map(|tag| self.0.get(tag).cloned())
            .collect()
    }
}

/// Commands that keep each tag for longer than the longest-lived of the entries being stored under it.
pub(super) fn extensions<'a>(
    lives: impl Iterator<Item = (&'a RedisKey, Duration)>,
) -> Vec<Command> {
    let mut longest = BTreeMap::new();
    for (tag, life) in lives {
        longest
            .entry(tag)
            .and_modify(|other| *other = life.max(*other))
            .or_insert(life);
    }
    let extend = |(tag, life): (_, Duration)| {
        EXTEND
            .on(&[tag])
            .arg(millis(life + MARGIN / 2))
            .arg(millis(life * 2 + MARGIN))
    };
    longest.into_iter().map(extend).collect()
}
