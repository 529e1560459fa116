//! One recipient's data in Redis. The keys share a cluster slot.
//!
//! ```text
//! codes:{<name>:<recipient>}:code                   hash: see issue.lua
//! codes:{<name>:<recipient>}:sends                  sorted set: see issue.lua
//! codes:{<name>:<recipient>}:request:<request id>   the verdict on a guess that may be sent again
//! codes:{<name>:<recipient>}:clock                  see helper/clock.lua
//! ```

use std::time::Duration;

use icu_properties::{CodePointMapData, props::GeneralCategory};
use sha2::{Digest, Sha256};

use super::{CodeRules, Codes, Issue, Verdict};
use crate::{
    Error, ErrorKind,
    helper::{
        check_id,
        clock::{call_with_clock, script_with_clock},
        durability, new_request_id,
        numbers::{random_digits, request_memory},
        slot_stem,
    },
    key::RedisKey,
    transport::{Connection, Script},
};

static ISSUE: Script = script_with_clock!(include_str!("issue.lua"));
static VERIFY: Script = Script::new(include_str!("verify.lua"));

pub(super) struct Recipient<'a> {
    connection: &'a Connection,
    rules: &'a CodeRules,
    stem: RedisKey,
}

impl<'a> Recipient<'a> {
    pub(super) fn of(codes: &'a Codes, recipient: &str) -> Result<Self, Error> {
        check_id("name of the codes", &codes.name)?;
        check_id("recipient", recipient)?;
        codes.rules.check()?;
        let (connection, keyspace) = codes.cache.redis()?;
        Ok(Self {
            connection,
            rules: &codes.rules,
            stem: slot_stem(keyspace, "codes", &[&codes.name, recipient]),
        })
    }

    pub(super) async fn issue(&self) -> Result<Issue, Error> {
        let code: String = random_digits(self.rules.digits).collect();
        let mut era = self.era().await?;
        // A durable server loses no write at a restart, so its codes stay good.
        if !era.is_empty()
            && durability::finding(self.connection, &self.stem)
                .await?
                .risks
                .is_empty()
        {
            era.clear();
        }
        let refusal = self.send(&self.digest(&code), &era).await?;
        Ok(refusal.unwrap_or(Issue::Issued(code)))
    }

    /// Counts a send that goes to another spelling of this recipient. Gives the refusal, if there is one.
    pub(super) async fn count_send(&self) -> Result<Option<Issue>, Error> {
        self.send(&[], "").await
    }

    async fn send(&self, digest: &[u8], era: &str) -> Result<Option<Issue>, Error> {
        let rules = self.rules;
        let clock = self.key("clock");
        let issue = ISSUE
            .on(&[&self.key("code"), &self.key("sends"), &clock])
            .arg((new_request_id(), self.memory_ms()))
            .arg((digest, rules.valid_for.as_millis(), rules.max_guesses))
            .arg((
                rules.max_sends,
                rules.window.as_millis(),
                rules.pause.as_millis(),
                era,
            ));
        let (status, wait): (String, u64) =
            call_with_clock(self.connection, &clock, |_| issue.clone()).await?;
        let retry_after = Duration::from_millis(wait);
        match status.as_str() {
            "issued" => Ok(None),
            "too many" => Ok(Some(Issue::TooManySends { retry_after })),
            "too soon" => Ok(Some(Issue::TooSoon { retry_after })),
            _ => Err(unknown_format()),
        }
    }

    pub(super) async fn verify(&self, typed: &str) -> Result<Verdict, Error> {
        let memory = self.key(&format!("request:{}", new_request_id()));
        let verify = VERIFY.on(&[self.key("code"), memory]);
        let era = self.era().await?;
        let verify = verify.arg((self.digest(&tidy(typed)), self.memory_ms(), &*era));
        let verdict: String = self.connection.call_idempotent(verify).await?;
        match verdict.as_str() {
            // The command may have gone to a server that has restarted since we looked.
            "accepted" if self.era().await.map_err(|e| e.with_unknown_outcome())? != era => {
                Ok(Verdict::NoCode)
            }
            "accepted" => Ok(Verdict::Accepted),
            "wrong" => Ok(Verdict::Wrong),
            "no code" => Ok(Verdict::NoCode),
            "too many" => Ok(Verdict::TooManyGuesses),
            _ => Err(unknown_format()),
        }
    }

    /// Empty if the cache isn't strict.
    async fn era(&self) -> Result<String, Error> {
        let era = self.connection.era(&self.stem).await?;
        Ok(era.map(|era| era.own.to_string()).unwrap_or_default())
    }

    fn key(&self, kind: &str) -> Vec<u8> {
        [&self.stem[..], b":", kind.as_bytes()].concat()
    }

    fn memory_ms(&self) -> u128 {
        request_memory(self.connection).as_millis()
    }

    /// Redis sees only this, which keeps codes out of `MONITOR`, the slow log and the files on disk.
    fn digest(&self, code: &str) -> Vec<u8> {
        let digest = Sha256::new_with_prefix(&self.stem).chain_update(code);
        digest.finalize().to_vec()
    }
}

/// The spelling under which a recipient's limits are counted. It may merge two accounts, which only makes the limits stricter.
pub(super) fn usual_spelling(recipient: &str) -> String {
    let number: String = tidy(recipient)
        .chars()
        .filter(|c| !"()./".contains(*c))
        .collect();
    let digits = number
        .strip_prefix(['+', '＋'])
        .or(number.strip_prefix("00"))
        .unwrap_or(&number);
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return if digits == number {
            number.clone()
        } else {
            format!("+{digits}")
        };
    }
    recipient.to_lowercase()
}

/// Drops spaces, dashes and invisible marks, and reads the digits of any script as plain ones.
fn tidy(typed: &str) -> String {
    let categories = CodePointMapData::<GeneralCategory>::new();
    let plain = |c: char| match categories.get(c) {
        // Every script's digits come in a run of ten, from its zero.
        GeneralCategory::DecimalNumber => {
            let mut runs = categories.iter_ranges_for_value(GeneralCategory::DecimalNumber);
            let run = runs.find(|run| run.contains(&c.into()))?;
            char::from_digit((u32::from(c) - run.start()) % 10, 10)
        }
        GeneralCategory::DashPunctuation | GeneralCategory::Format => None,
        _ => Some(c).filter(|c| !c.is_whitespace()),
    };
    typed.chars().filter_map(plain).collect()
}

fn unknown_format() -> Error {
    let message = "the code is stored in a format that this version doesn't know";
    Error::new(ErrorKind::UnexpectedReply, message)
}
