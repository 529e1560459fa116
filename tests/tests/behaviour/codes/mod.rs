//! Verification codes.

mod faults;
mod guessing;
mod processes;
mod sending;
mod spellings;
mod stored;

use cache_runtime::codes::{Codes, Issue, Verdict};
use tests::Redis;

const PHONE: &str = "+15550100";

fn login(redis: &Redis) -> Codes {
    Codes::new(&redis.cache(), "login")
}

async fn issue(codes: &Codes) -> String {
    match codes.issue(PHONE).await.unwrap() {
        Issue::Issued(code) => code,
        refusal => panic!("{refusal:?}"),
    }
}

async fn verify(codes: &Codes, typed: &str) -> Verdict {
    codes.verify(PHONE, typed).await.unwrap()
}
