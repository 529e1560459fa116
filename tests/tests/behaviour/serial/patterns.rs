//! The pattern parser.

use cache_runtime::{Cache, Error, ErrorKind::InvalidInput, serial::Serial};
use proptest::{collection::vec, prelude::*, test_runner::TestRunner};
use tests::{Redis, seeded};

use super::support::{assert_fails, serial, zone_at_noon};

fn build(pattern: &str) -> Result<Serial, Error> {
    Serial::new(&Cache::disabled(), "order", pattern)
}

#[test]
fn a_malformed_pattern_is_refused_with_its_cause() {
    for (pattern, cause) in [
        ("", "pattern is empty"),
        (&"x".repeat(257), "257 bytes"),
        ("OR{date:%Y}{random:9}", "no `{seq:N}`"),
        ("{seq:2}{seq:2}", "more than one"),
        ("{seq}", "width from 1 to 20"),
        ("{seq:0}", "width from 1 to 20"),
        ("{seq:21}", "width from 1 to 20"),
        ("{seq:1}{random:-1}", "width from 1 to 20"),
        ("{seq:1", "isn't closed"),
        ("{date:%Y{seq:1}", "isn't closed"),
        ("{seq:1}}", "has no `{` before it"),
        ("{seq:1}{uuid}", "`{uuid}` is not one of"),
        ("{seq:1}{scope:2}", "`{scope:2}` is not one of"),
        ("{date}{seq:1}", "prints no date"),
        ("{date:yyyyMMdd}{seq:1}", "as in `{date:%Y%m%d}`"),
        ("{date:%Y%-m%-d}{seq:1}", "`%-` isn't supported"),
        ("{date:%F%I}{seq:1}", "`%I` isn't supported"),
        ("{date:%Y%}{seq:1}", "`%` isn't supported"),
    ] {
        assert_fails(build(pattern), InvalidInput, cause);
    }
}

#[test]
fn a_date_that_would_come_round_again_is_refused() {
    for (date, cause) in [
        ("%Y%d", "a day without its month"),
        ("%m%d", "a month without its year"),
        ("%G%m%d", "a month without its year"),
        ("%Y%V", "without its ISO year"),
        ("%Y%m%H", "an hour without its day"),
        ("%Y%M%d", "a minute without its hour"),
        ("%F%H%S", "a second without its minute"),
        ("%Y%m%a", "a weekday without its week"),
    ] {
        assert_fails(
            build(&format!("{{date:{date}}}{{seq:1}}")),
            InvalidInput,
            cause,
        );
    }
}

#[test]
fn usual_dates_are_accepted() {
    for date in [
        "%Y",
        "%y%m",
        "%YQ%q",
        "%G-W%V",
        "%Y%j",
        "%d%^b%y",
        "%Y年%m月",
        "%Y%m%d%H%M%S",
        "%Y%%",
    ] {
        let pattern = format!("{{date:{date}}}{{ seq : 05 }}");
        assert!(build(&pattern).is_ok(), "{pattern}");
    }
}

/// Text that is dense in the parser's own syntax.
const SOUP: &str =
    r"(\{|\}|:|%|\^|seq|date|random|scope|\{seq:3\}|\{date:|%[YmdGVHé]|[0-9]{1,22}|\PC){0,12}";

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_text_is_accepted_or_refused_as_input(pattern in SOUP) {
        match build(&pattern) {
            Ok(_) => prop_assert!(pattern.contains("seq")),
            Err(error) => prop_assert_eq!(error.kind(), InvalidInput),
        }
    }
}

/// A piece of a pattern, and what it prints, with `\u{1}` for a random digit.
fn piece(today: &str) -> impl Strategy<Value = (String, String)> + use<> {
    let escaped = |text: &str| text.replace('{', "{{").replace('}', "}}");
    prop_oneof![
        r"([{}%:'\\]|\PC){1,4}".prop_map(move |text| (escaped(&text), text)),
        (1..=20_usize).prop_map(|width| (format!("{{random:{width}}}"), "\u{1}".repeat(width))),
        Just(("{scope}".to_owned(), "east".to_owned())),
        Just(("{date:%Y}".to_owned(), today[..4].to_owned())),
        Just(("{date:%y%m%d}".to_owned(), today[2..].to_owned())),
    ]
}

#[test]
fn a_pattern_prints_its_pieces_in_order() {
    let redis = Redis::start();
    let (cache, (zone, today)) = (redis.cache(), zone_at_noon(&redis));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let pieces = || vec(piece(&today), 0..5);
    let patterns = (pieces(), 1..=20_usize, pieces());
    let result = TestRunner::new(seeded(200)).run(&patterns, |(head, width, tail)| {
        redis.run(&["FLUSHALL"]);
        let print = |seq: u8| -> (String, String) {
            let seq = (format!("{{seq:{width}}}"), format!("{seq:0width$}"));
            [head.clone(), vec![seq], tail.clone()]
                .concat()
                .into_iter()
                .unzip()
        };
        let serial = serial(&cache, &print(1).0).time_zone(&zone)?.within("east");
        // The script prints a single number, and the client prints a run.
        let mut numbers = vec![runtime.block_on(serial.next())?];
        numbers.extend(runtime.block_on(serial.next_many(2))?);
        for (seq, number) in (1..).zip(numbers) {
            let expected = print(seq).1;
            let fits = |(got, wanted): (char, char)| {
                got == wanted || wanted == '\u{1}' && got.is_ascii_digit()
            };
            let same =
                number.len() == expected.len() && number.chars().zip(expected.chars()).all(fits);
            prop_assert!(same, "{number:?} isn't {expected:?}");
        }
        Ok(())
    });
    result.unwrap();
}
