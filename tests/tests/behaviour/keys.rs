//! How values become keys.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use cache_runtime::{Cache, ErrorKind, Hashed, key, redis_cache, redis_evict};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
};
use serde::Serialize;
use tests::{Logs, Redis, Runs, seeded};

use crate::support::{
    Broken,
    nested::{self, Chain},
};

#[derive(Serialize)]
enum Sort {
    Newest,
    By(String),
    Range { from: u8, to: u8 },
}

#[derive(Serialize)]
struct UserId(u64);

/// These are the stored format: a change would strand entries, and evictions across a rollout.
#[test]
fn keys_are_written_as_documented() {
    const VERSION: u8 = 3;
    let (id, pair) = (7, (7, "a"));
    let uuid = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    let cases = [
        (key!("{id}"), "7"),
        (key!("v{VERSION}:user-{id}"), "v3:user-7"),
        (key!("{pair.1}:{{x}}"), "a:%7Bx%7D"),
        (key!(uuid), uuid),
        (key!(UserId(7)), "7"),
        (key!(String::from("7")), "7"),
        (key!(Cow::Borrowed("7")), "7"),
        (key!(serde_json::json!("7")), "'7'"),
        (key!((-1, 1.0, true, "")), "-1:1.0:true:''"),
        (key!(pair), "7:a"),
        (key!("{id}:{pair}"), "7:(7,a)"),
        (key!("张伟 a@b.c".to_owned()), "张伟%20a@b.c"),
        (
            key!((None::<u8>, Some(1), Some(None::<u8>), "~", ())),
            "~:1:~~:%7E:!",
        ),
        (
            key!(([1, 2], vec![1, 2], HashSet::from([2, 1]))),
            "(1,2):(1,2):(1,2)",
        ),
        (key!(HashMap::from([("b", 2), ("a", 1)])), "(a=1,b=2)"),
        (
            key!((
                Sort::Newest,
                Sort::By("x".into()),
                Sort::Range { from: 1, to: 2 }
            )),
            "Newest:By(x):Range(from=1,to=2)",
        ),
        (key!(c"hi"), "#6869"),
    ];
    for (key, expected) in cases {
        assert_eq!(key.to_string(), expected);
    }
    let hash = "9835FA6BF4E20A9B9EA812506302E98982721A6CF8D2CAE67AF57129BF21AE90";
    assert_eq!(
        key!("a".repeat(300)).to_string(),
        format!("{}^{hash}", "a".repeat(64))
    );
}

#[test]
fn sets_and_maps_give_one_key_whatever_their_order() {
    #[derive(Serialize)]
    struct Filter {
        ids: Arc<HashSet<u32>>,
        #[serde(flatten)]
        extra: HashMap<String, HashSet<u32>>,
    }
    let filter = || Filter {
        ids: Arc::new((0..9).collect()),
        extra: (0..5).map(|n| (n.to_string(), (0..n).collect())).collect(),
    };
    // Every new hash set has a random order of its own.
    assert_eq!(
        (0..20)
            .map(|_| key!(filter()))
            .collect::<HashSet<_>>()
            .len(),
        1
    );
    assert_eq!(
        key!((0..20).collect::<HashSet<_>>()),
        key!((0..20).collect::<BTreeSet<_>>())
    );
    assert_ne!(key!([1, 2]), key!([2, 1]));
}

#[test]
fn a_list_of_sets_keeps_its_own_order() {
    let forward = [BTreeSet::from([1]), BTreeSet::from([2])];
    let backward: Vec<_> = forward.iter().rev().cloned().collect();
    assert_ne!(key!(forward[..]), key!(backward[..]));
    assert_eq!(key!(backward[..]), key!(backward));
    assert_eq!(key!(Arc::<[_]>::from(&backward[..])), key!(backward));

    let pairs = vec![("b", HashSet::from([1])), ("a", HashSet::from([2]))];
    assert_eq!(key!(pairs[..]), key!(pairs));
    assert_eq!(
        key!((0..20).map(|n| (n, [n])).collect::<HashSet<_>>()),
        key!((0..20).map(|n| (n, [n])).collect::<BTreeSet<_>>())
    );
}

/// Every kind that serde has, in one type, so that any two can meet in one position.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum Any {
    Unit,
    Nothing(Option<()>),
    Flag(bool),
    Number(i8),
    Text(String),
    List(Vec<Any>),
    Map(BTreeMap<Any, Any>),
    Variant(Result<Box<Any>, Box<Any>>),
}

fn any_value() -> impl Strategy<Value = Any> {
    let leaf = prop_oneof![
        Just(Any::Unit),
        Just(Any::Nothing(None)),
        any::<bool>().prop_map(Any::Flag),
        (-1..2_i8).prop_map(Any::Number),
        r"(1|-1|true|Ok|3A|[a:,()=~!'%#^{}*?\[\\ \né]){0,3}".prop_map(Any::Text),
        "é{100}a{0,2}".prop_map(Any::Text),
    ];
    leaf.prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Any::List),
            btree_map(inner.clone(), inner.clone(), 0..2).prop_map(Any::Map),
            prop::result::maybe_ok(inner.clone().prop_map(Box::new), inner.prop_map(Box::new))
                .prop_map(Any::Variant),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn different_values_never_share_a_key(pairs in vec((any_value(), any_value()), 500)) {
        let mut seen = HashMap::new();
        for (a, b) in &pairs {
            for (key, parts) in [(key!("{a}:{b}"), vec![a, b]), (key!(a), vec![a])] {
                let earlier = seen.entry(key).or_insert(parts.clone());
                prop_assert_eq!(&*earlier, &parts);
            }
        }
    }

    #[test]
    fn keys_are_short_and_choose_no_slot_or_pattern(values in vec(any_value(), 100), text in ".{0,300}") {
        for key in values.iter().map(|value| key!(value)).chain([key!(text)]) {
            let key = key.to_string();
            prop_assert!(key.len() <= 200 && !key.contains(['{', '}', '*', '?', '[', '\\', ':', ' ', '\n']), "{}", key);
        }
    }

    #[test]
    fn none_differs_from_every_string(text in "(~|None|null|%7E|'){0,2}") {
        prop_assert_ne!(key!(None::<&str>), key!(Some(&text)));
    }
}

#[redis_cache]
async fn total(a: u8, b: &str) -> u8 {
    a
}

#[tokio::test]
async fn the_default_prefix_is_the_functions_path_and_the_default_key_its_arguments() {
    const PREFIX: &str = "a.constant";
    #[redis_cache(prefix = PREFIX)]
    async fn lone() {}

    let redis = Redis::start();
    redis
        .cache()
        .scope(async { (total(1, "x").await, lone().await) })
        .await;
    let path = "behaviour.keys.total";
    assert_eq!(
        redis.keys(),
        ["cache:a.constant:".to_owned(), format!("cache:{path}:1:x")]
    );
}

#[tokio::test]
async fn a_prefix_is_never_a_pattern() {
    let redis = Redis::start();
    let cache = redis.cache();
    for prefix in ["user", "users", "use*", "{user}"] {
        let load = async || Ok::<_, Broken>(1);
        cache
            .get_or_load(prefix, key!(1), Duration::from_mins(1), load)
            .await
            .unwrap();
    }
    cache.clear("use*").await.unwrap();
    cache.clear("user").await.unwrap();
    assert_eq!(redis.keys(), ["cache:%7Buser%7D:1", "cache:users:1"]);
    for prefix in ["", "user:7"] {
        assert_eq!(
            cache.clear(prefix).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}

#[tokio::test]
async fn a_key_that_fails_to_serialise_runs_uncached() {
    struct Failing;
    impl Serialize for Failing {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("no"))
        }
    }
    #[redis_cache(prefix = "failing.key", key = part, cache = cache)]
    async fn load(cache: &Cache, runs: &Runs, part: Failing) -> usize {
        runs.record()
    }
    let (logs, redis, runs) = (Logs::capture(), Redis::start(), Runs::default());
    let cache = redis.cache();
    assert_eq!(
        (
            load(&cache, &runs, Failing).await,
            load(&cache, &runs, Failing).await
        ),
        (1, 2)
    );
    assert_eq!(logs.warnings_with("failing.key").len(), 1);
    assert_eq!(
        cache
            .evict("failing.key", key!(Failing))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_key_may_be_nested_1024_deep() {
    let is_usable = |key: cache_runtime::Key| key.to_string() != "<unusable>";
    let written = format!("{}^", "(".repeat(64));
    assert!(
        key!(*nested::arrays(1024))
            .to_string()
            .starts_with(&written)
    );
    assert!(!is_usable(key!(*nested::arrays(1025))));
    assert!(is_usable(key!(Chain::with_links(341))));
    assert!(!is_usable(key!(Chain::with_links(342))));
    assert!(is_usable(key!(vec![[Some(1)]; 2000])), "width is not depth");
}

#[tokio::test]
async fn a_key_nested_10000_deep_runs_uncached() {
    /// Nests without any collection.
    #[derive(Serialize)]
    struct Wrappers<'a>(Option<&'a Wrappers<'a>>);
    #[redis_cache(prefix = "deep.key", key = part, cache = cache)]
    async fn load(cache: &Cache, runs: &Runs, part: &(impl Serialize + Sync)) -> usize {
        runs.record()
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let wrappers = (0..10_000).fold(&Wrappers(None), |inner, _| {
        Box::leak(Box::new(Wrappers(Some(inner))))
    });
    assert_eq!(load(&cache, &runs, &*nested::arrays(10_000)).await, 1);
    assert_eq!(load(&cache, &runs, &Chain::with_links(10_000)).await, 2);
    assert_eq!(load(&cache, &runs, wrappers).await, 3);
    assert_eq!(cache.stats().prefix("deep.key").errors.key, 3);
    assert!(redis.keys().is_empty());
}

#[test]
fn the_order_of_an_ordered_collection_is_part_of_the_key() {
    let pairs = [[("price", 1), ("date", 2)], [("date", 2), ("price", 1)]];
    let ordered = pairs.map(|pairs| key!(indexmap::IndexMap::from(pairs)).to_string());
    assert_eq!(ordered, ["(price=1,date=2)", "(date=2,price=1)"]);
    let [first, second] = pairs.map(|pairs| key!(hashlink::LinkedHashSet::<_>::from_iter(pairs)));
    assert_ne!(first, second);
    let unordered = pairs.map(|pairs| key!(HashMap::from(pairs)).to_string());
    assert_eq!(unordered, ["(date=2,price=1)"; 2]);
}

#[tokio::test]
async fn a_hashed_part_does_not_show_in_redis() {
    #[redis_cache(prefix = "session", key = (shop, Hashed(token)))]
    async fn user(shop: u32, token: &str, runs: &Runs) -> usize {
        runs.record()
    }
    #[redis_evict(prefix = "session", key = (shop, Hashed(&token)))]
    async fn log_out(shop: u32, token: String) {}

    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let get = async |token| cache.scope(user(3, token, &runs)).await;
    assert_eq!((get("abc").await, get("abc").await), (1, 1));
    let sha_256 = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
    assert_eq!(redis.keys(), [format!("cache:session:3:#{sha_256}")]);
    cache.scope(log_out(3, "abc".to_owned())).await;
    assert_eq!((get("abd").await, get("abc").await), (2, 3));
}

#[tokio::test]
async fn functions_of_one_name_in_sibling_blocks_share_no_entry() {
    let redis = Redis::start();
    let cache = redis.cache();
    let first = {
        #[redis_cache]
        async fn load() -> u8 {
            1
        }
        cache.scope(load()).await
    };
    let second = {
        #[redis_cache]
        async fn load() -> u8 {
            2
        }
        cache.scope(load()).await
    };
    assert_eq!((first, second, redis.keys().len()), (1, 2, 2));
}
