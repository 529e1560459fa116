//! Spellings of one recipient share their limits, but not their codes.

use std::time::Duration;

use cache_runtime::codes::{Issue, Verdict};
use tests::Redis;

use super::login;

#[tokio::test]
async fn spellings_share_the_limits_and_a_code_verifies_only_its_own() {
    let redis = Redis::start();
    let codes = login(&redis).max_sends(1, Duration::from_hours(1));
    for (first, second) in [
        ("+1 555 0100", "+15550100"),
        ("+15550101", "+1 (555) 01-01"),
        ("Ann@x.org", "ann@x.org"),
        ("bob@x.org", "BOB@x.org"),
    ] {
        let Ok(Issue::Issued(code)) = codes.issue(first).await else {
            panic!("no code for {first}");
        };
        let refusal = codes.issue(second).await.unwrap();
        assert!(matches!(refusal, Issue::TooManySends { .. }), "{second}");
        assert_eq!(codes.verify(second, &code).await.unwrap(), Verdict::NoCode);
        let padded = format!(" {first}\n");
        assert_eq!(
            codes.verify(&padded, &code).await.unwrap(),
            Verdict::Accepted
        );
    }
}
