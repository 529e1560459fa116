//! Values that a hit would give differently from the miss.

use std::collections::HashMap;

use cache_runtime::{Cacheable, redis_cache};
use serde::{Deserialize, Serialize, Serializer};
use tests::{Logs, Redis, Runs};

/// Calls a function of this value twice, and gives how often its body ran, and its warnings.
macro_rules! twice {
    ($prefix:literal, $type:ty, $value:expr $(, $option:ident)?) => {{
        #[redis_cache(prefix = $prefix, skip(runs) $(, $option)?)]
        async fn load(runs: &Runs) -> $type {
            runs.record();
            $value
        }
        let (logs, redis, runs) = (Logs::capture(), Redis::start(), Runs::default());
        let cache = redis.cache();
        for _ in 0..2 {
            cache.scope(load(&runs)).await;
        }
        let warnings = logs.warnings_with(concat!("prefix=\"", $prefix, "\"")).concat();
        assert!(!warnings.contains("hunter"), "{warnings}");
        (runs.count(), warnings)
    }};
}

#[track_caller]
fn assert_refused((runs, warnings): (usize, String), cause: &str) {
    assert!(
        runs == 2 && warnings.contains(cause),
        "{runs} runs: {warnings}"
    );
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Account<T: Cacheable> {
    #[serde(bound = "")]
    cards: HashMap<String, Vec<T>>,
}

fn account<T: Cacheable>(card: T) -> Account<T> {
    Account {
        cards: [("hunter".into(), vec![card])].into(),
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Card {
    #[serde(alias = "no")]
    number: u8,
    #[serde(skip_serializing)]
    pin: Option<u32>,
}

const CARD: Card = Card {
    number: 1,
    pin: Some(1234),
};

#[tokio::test]
async fn a_field_that_is_never_written_is_refused_unless_the_loss_is_accepted() {
    assert_refused(
        twice!("pin", Account<Card>, account(CARD)),
        "add the `lossy` option",
    );
    assert_eq!(
        twice!("accepted", Account<Card>, account(CARD), lossy),
        (1, String::new())
    );
}

#[tokio::test]
async fn skipped_and_rounded_fields_are_refused_and_lossy_needs_no_equality() {
    fn round<S: Serializer>(prices: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(prices.iter().map(|price| price.round()))
    }
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Rounded(#[serde(serialize_with = "round")] Vec<f64>);
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Skipped {
        #[serde(skip)]
        pin: u32,
    }
    #[derive(Serialize, Deserialize)]
    struct Incomparable(u8);
    assert_refused(twice!("rounded", Rounded, Rounded(vec![1.5])), "unequal");
    assert_refused(twice!("skipped", Skipped, Skipped { pin: 1 }), "unequal");
    assert_eq!(twice!("plain", Incomparable, Incomparable(1), lossy).0, 1);
}

#[tokio::test]
async fn aliases_and_fields_that_are_left_out_when_empty_are_no_loss() {
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(alias = "no")]
        number: u8,
        #[serde(alias = "code", skip_serializing_if = "Option::is_none")]
        pin: Option<u32>,
    }
    assert_eq!(
        twice!(
            "sparse",
            Sparse,
            Sparse {
                number: 1,
                pin: None
            }
        ),
        (1, String::new())
    );
}

#[tokio::test]
async fn a_type_with_equality_shows_what_serde_hides() {
    fn mask<S: Serializer>(_: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("***")
    }
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Masked(#[serde(serialize_with = "mask")] String);
    #[derive(PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Name {
        Id(String),
        Slug(String),
    }
    assert_refused(
        twice!("masked", Masked, Masked("hunter".into())),
        "reads back unequal",
    );
    assert_refused(
        twice!("slug", Name, Name::Slug("hunter".into())),
        "reads back unequal",
    );
    assert_eq!(twice!("id", Name, Name::Id("hunter".into())).0, 1);
}

#[tokio::test]
async fn a_value_that_the_codec_cannot_hold_is_named_by_its_path() {
    type Pairs = HashMap<(u8, u8), u8>;
    assert_refused(
        twice!("nan", Account<f64>, account(f64::NAN)),
        "`value.cards[][]`: it is infinite or not a number",
    );
    assert_refused(
        twice!("pairs", Account<Pairs>, account([((1, 2), 3)].into())),
        "`value.cards[][]`: it is a map whose keys",
    );
    assert_refused(
        twice!("unit", Account<Option<()>>, account(Some(()))),
        "`value.cards[][]` doesn't read back the same",
    );
}
