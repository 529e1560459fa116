//! Tags. A tag's key holds a token, and evicting the tag deletes it.

use std::{collections::BTreeMap, time::Duration};

use super::commands;
use crate::{
    error::Error,
    key::RedisKey,
    protocol::{EraBits, Token},
    transport::{self, Connection, Frame, ReadMode, Reading},
};

#[inline]
pub(super) fn token_of(tag: &Reading) -> Option<Token> {
    Token::of_tag(tag.bytes.as_deref()?, tag.era_bits())
}

/// The era for a new token under each key. Only a strict cache has to ask Redis. An era that has just ended only
/// causes a miss.
pub(super) async fn eras(
    connection: &Connection,
    keys: &[RedisKey],
) -> Result<Vec<EraBits>, Error> {
    if !connection.is_strict() {
        return Ok(vec![None; keys.len()]);
    }
    let readings = connection.read_heads(keys.into(), ReadMode::Plain).await;
    let era = |reading: Result<Reading, Error>| Ok(reading?.era_bits());
    readings.into_iter().map(era).collect()
}

/// The tokens of some tags, each with its server's clock as [`Token::is_older_than`] takes it.
pub(super) struct TagTokens(BTreeMap<RedisKey, Result<(Token, u32), Error>>);

impl TagTokens {
    /// Reads the tags, and starts a new life for those that have no token.
    pub(super) async fn ensure(connection: &Connection, mut tags: Vec<RedisKey>) -> Self {
        tags.sort_unstable();
        tags.dedup();
        let eras = match eras(connection, &tags).await {
            Ok(eras) => eras,
            Err(error) => return Self(tags.into_iter().map(|t| (t, Err(error.clone()))).collect()),
        };
        let ensure = |(tag, era): (&RedisKey, _)| commands::ensure_tag(tag, era);
        let commands = tags.iter().zip(eras).map(ensure).collect();
        let token_and_clock = |reply: Frame| {
            let reply = reply.into_text()?;
            let (token, now) = reply.split_last_chunk()?;
            Some((Token::of_tag(token, None)?, u32::from_be_bytes(*now)))
        };
        let replies = connection.run(commands).await.into_iter();
        let tokens = replies.map(|r| token_and_clock(r?).ok_or_else(transport::missing_reply));
        Self(tags.into_iter().zip(tokens).collect())
    }

    pub(super) fn of(&self, tags: &[RedisKey]) -> Result<Vec<Token>, Error> {
        tags.iter().map(|tag| Ok(self.get(tag)?.0)).collect()
    }

    /// The tag's token, if it has had it for longer than `age`.
    pub(super) fn older_than(&self, tag: &RedisKey, age: Duration) -> Result<Option<Token>, Error> {
        let (token, now) = self.get(tag)?;
        Ok(token.is_older_than(age, now).then_some(token))
    }

    fn get(&self, tag: &RedisKey) -> Result<(Token, u32), Error> {
        let known = self.0.get(tag).cloned();
        known.unwrap_or_else(|| Err(transport::missing_reply()))
    }
}
