//! Verdicts.

use std::time::Duration;

use cache_runtime::codes::{
    Codes,
    Verdict::{Accepted, NoCode, TooManyGuesses, Wrong},
};
use tests::{Redis, eventually};

use super::{PHONE, issue, login, verify};

#[tokio::test]
async fn a_code_works_once() {
    let redis = Redis::start();
    let codes = login(&redis);
    assert_eq!(verify(&codes, "123456").await, NoCode);
    let code = issue(&codes).await;
    assert_eq!(verify(&codes, &code).await, Accepted);
    assert_eq!(verify(&codes, &code).await, NoCode);
}

#[tokio::test]
async fn the_last_allowed_wrong_guess_ends_a_code_and_a_new_one_starts_afresh() {
    let redis = Redis::start();
    for (codes, allowed) in [(login(&redis), 5), (login(&redis).max_guesses(1), 1)] {
        redis.run(&["FLUSHALL"]);
        for (wrong_guesses, verdict) in [(allowed, TooManyGuesses), (allowed - 1, Accepted)] {
            let code = issue(&codes).await;
            for _ in 0..wrong_guesses {
                assert_eq!(verify(&codes, "0").await, Wrong);
            }
            assert_eq!(verify(&codes, &code).await, verdict);
        }
    }
}

#[tokio::test]
async fn a_new_code_replaces_the_old() {
    let redis = Redis::start();
    let codes = login(&redis).digits(20);
    let (old, new) = (issue(&codes).await, issue(&codes).await);
    assert_eq!(verify(&codes, &old).await, Wrong);
    assert_eq!(verify(&codes, &new).await, Accepted);
}

#[tokio::test]
async fn a_code_expires_however_often_it_is_guessed() {
    let redis = Redis::start();
    let codes = login(&redis).valid_for(Duration::from_millis(200));
    let code = issue(&codes).await;
    eventually("the code expires", async || {
        verify(&codes, "0").await == NoCode
    })
    .await;
    assert_eq!(verify(&codes, &code).await, NoCode);
}

#[tokio::test]
async fn spaces_dashes_marks_and_the_script_of_the_digits_do_not_matter() {
    fn counted_from(zero: char, code: &str) -> String {
        let digit = |c: char| char::from_u32(u32::from(zero) + c.to_digit(10)?);
        code.chars().filter_map(digit).collect()
    }
    let redis = Redis::start();
    let codes = login(&redis).max_sends(100, Duration::from_hours(1));
    let typings: [fn(&str) -> String; 10] = [
        |code| format!(" \t{code}\u{a0}\r\n"),
        |code| format!("{} {}", &code[..3], &code[3..]),
        |code| format!("{}-{}", &code[..3], &code[3..]),
        |code| format!("{}\u{2011}{}", &code[..3], &code[3..]),
        |code| format!("\u{200f}\u{202a}{code}\u{202c}"),
        // Full-width, Arabic-Indic, Persian, Devanagari, and a set that Unicode puts right after another.
        |code| counted_from('\u{ff10}', code),
        |code| counted_from('\u{660}', code),
        |code| counted_from('\u{6f0}', code),
        |code| counted_from('\u{966}', code),
        |code| counted_from('\u{1d7d8}', code),
    ];
    for typing in typings {
        assert_eq!(
            verify(&codes, &typing(&issue(&codes).await)).await,
            Accepted
        );
    }
}

#[tokio::test]
async fn any_other_text_is_a_wrong_guess() {
    let redis = Redis::start();
    let codes = login(&redis).max_guesses(10);
    let code = issue(&codes).await;
    let near = [
        format!("0{code}"),
        format!("{code}.0"),
        format!("{code}\0"),
        code.repeat(10_000),
    ];
    for typed in near.iter().map(String::as_str).chain(["", " ", &code[..5]]) {
        assert_eq!(verify(&codes, typed).await, Wrong);
    }
    assert_eq!(verify(&codes, &code).await, Accepted);
}

#[tokio::test]
async fn a_code_belongs_to_one_name_and_one_recipient() {
    let redis = Redis::start();
    let cache = redis.cache();
    let code = issue(&Codes::new(&cache, "a:b")).await;
    let shifted = format!("b:{PHONE}");
    for (name, recipient, verdict) in [
        ("a", &*shifted, NoCode),
        ("a%3Ab", PHONE, NoCode),
        ("a:b", "+15550101", NoCode),
        ("a:b", PHONE, Accepted),
    ] {
        let codes = Codes::new(&cache, name);
        assert_eq!(codes.verify(recipient, &code).await.unwrap(), verdict);
    }
}
