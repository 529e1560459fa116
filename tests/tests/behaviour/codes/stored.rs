//! The stored format, which other versions must be able to share.

use cache_runtime::{
    ErrorKind,
    codes::{Codes, Issue, Verdict},
};
use tests::Redis;

use super::{PHONE, issue, login, verify};

const CODE: &str = "codes:{login:+15550100}:code";

#[tokio::test]
async fn keys_values_and_lifetimes_are_as_documented() {
    let redis = Redis::start();
    let codes = Codes::new(
        &redis.builder().namespace("shop").build().unwrap(),
        "log in",
    );
    issue(&codes).await;
    assert_eq!(verify(&codes, "0").await, Verdict::Wrong);
    assert_eq!(codes.verify("nobody", "0").await.unwrap(), Verdict::NoCode);

    let [code, request, sends] = redis.keys().try_into().unwrap();
    let stem = "shop:codes:{log%20in:+15550100}:";
    assert_eq!(
        (&code, &sends),
        (&format!("{stem}code"), &format!("{stem}sends"))
    );
    assert_eq!(
        request
            .strip_prefix(&format!("{stem}request:"))
            .unwrap()
            .len(),
        32
    );
    for (key, lifetime) in [(&code, 120), (&request, 150), (&sends, 86_400)] {
        assert!(
            (lifetime - 60..=lifetime).contains(&redis.query::<i64>(&["TTL", key])),
            "{key}"
        );
    }
    assert_eq!(
        redis.query::<Vec<String>>(&["HKEYS", &code]),
        ["v", "digest", "guesses", "era"]
    );
    assert_eq!(
        redis.query::<Vec<String>>(&["HMGET", &code, "v", "guesses"]),
        ["1", "4"]
    );
    assert_eq!(redis.query::<String>(&["GET", &request]), "wrong");

    let sent: Vec<(String, u64)> = redis.query(&["ZRANGE", &sends, "0", "-1", "WITHSCORES"]);
    let (now, _): (u64, u64) = redis.query(&["TIME"]);
    assert_eq!((sent.len(), sent[0].0.len()), (1, 32));
    assert!((now - 60..=now).contains(&(sent[0].1 / 1000)));
}

#[tokio::test]
async fn a_stored_digest_is_the_sha_256_of_the_keys_stem_and_the_code() {
    let redis = Redis::start();
    // printf 'codes:{login:+15550100}012345' | sha256sum
    let hex = "887d8413c1f3f69e14a130761e97f778779ad689ba189a4f3ec52f92b21025e0";
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    let digest: Vec<u8> = (0..64).step_by(2).map(byte).collect();
    let store = redis::cmd("HSET")
        .arg((CODE, "v", 1, "guesses", 5, "digest", digest))
        .exec(&mut redis.client());
    store.unwrap();
    assert_eq!(verify(&login(&redis), "012345").await, Verdict::Accepted);
}

#[tokio::test]
async fn a_code_of_a_later_format_is_not_judged() {
    let redis = Redis::start();
    let code = issue(&login(&redis)).await;
    redis.run(&["HSET", CODE, "v", "2"]);
    let error = login(&redis).verify(PHONE, code).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedReply);
}

#[tokio::test]
async fn every_script_keeps_to_one_cluster_slot() {
    let redis = Redis::cluster_of_one().await;
    let codes = Codes::new(&redis.cache(), "}{");
    let Issue::Issued(code) = codes.issue("{a}\n*").await.unwrap() else {
        panic!("refused")
    };
    assert_eq!(
        codes.verify("{a}\n*", code).await.unwrap(),
        Verdict::Accepted
    );
}
