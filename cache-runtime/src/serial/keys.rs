//! Where a serial's data lives. All of one serial's keys share a cluster slot.
//!
//! ```text
//! serial:{<name>}:counter:[<scope>:…]<date>   hash: see take.lua
//! serial:{<name>}:for:[<scope>:…]<id>         the number that `next_for` gave
//! serial:{<name>}:request:<request id>        the answer to a command that may be sent again
//! serial:{<name>}:clock                       see helper/clock.lua
//! ```

use crate::{
    Error,
    helper::{check_id, slot_stem},
    key::RedisKey,
    key::{Keyspace, text},
};

const MAX_SCOPES: usize = 8;

pub(super) struct Keys<'a> {
    stem: RedisKey,
    name: &'a str,
    scopes: &'a [String],
    /// What `{scope}` prints, if the pattern has it.
    printed: Option<String>,
}

impl<'a> Keys<'a> {
    pub(super) fn new(
        keyspace: &Keyspace,
        name: &'a str,
        scopes: &'a [String],
        prints_scope: bool,
    ) -> Result<Self, Error> {
        scopes.iter().try_for_each(|s| check_id("scope", s))?;
        if scopes.len() > MAX_SCOPES {
            let message = format!("scopes are nested more than {MAX_SCOPES} deep");
            return Err(Error::invalid_input(message));
        }
        if prints_scope && scopes.is_empty() {
            let message =
                format!("the pattern of serial {name:?} has `{{scope}}`: call `within` first");
            return Err(Error::invalid_input(message));
        }
        Ok(Self {
            stem: slot_stem(keyspace, "serial", &[name]),
            name,
            scopes,
            printed: prints_scope.then(|| scopes.join("-")),
        })
    }

    pub(super) fn printed_scope(&self) -> &str {
        self.printed.as_deref().unwrap_or_default()
    }

    /// For a command that only has to reach the right server.
    pub(super) fn any(&self) -> &RedisKey {
        &self.stem
    }

    pub(super) fn clock(&self) -> RedisKey {
        let mut key = self.stem.clone();
        key.extend_from_slice(b":clock");
        key
    }

    pub(super) fn counter(&self, date: &str) -> RedisKey {
        join(self.stem.clone(), "counter", self.counted_scopes(), date)
    }

    pub(super) fn id(&self, id: &str) -> RedisKey {
        join(self.stem.clone(), "for", self.scopes, id)
    }

    pub(super) fn request(&self, request: &str) -> RedisKey {
        join(self.stem.clone(), "request", &[], request)
    }

    /// `<name>:[<scope>:…]<date>`: what checkpoints and errors call the counter. It leaves out the
    /// namespace, so that moving to another doesn't restart it.
    pub(super) fn counter_name(&self, date: &str) -> String {
        let name = join(RedisKey::default(), self.name, self.counted_scopes(), date);
        String::from_utf8_lossy(&name).into_owned()
    }

    /// Scopes that print alike, as `a-b` and `a` then `b` do, must count together.
    fn counted_scopes(&self) -> &[String] {
        match self.printed {
            Some(_) => self.printed.as_slice(),
            None => self.scopes,
        }
    }
}

fn join(mut key: RedisKey, first: &str, scopes: &[String], last: &str) -> RedisKey {
    let scopes = scopes.iter().map(String::as_str);
    for part in [first].into_iter().chain(scopes).chain([last]) {
        if !key.is_empty() {
            key.push(b':');
        }
        text::escape_into(&mut key, part);
    }
    key
}
