//! Any ordinary signature works. The workspace's pedantic lints and `forbid(unsafe_code)` apply here too.

#![allow(
    non_local_definitions,
    reason = "each test keeps its functions beside it"
)]

use std::{cell::Cell, error::Error, fmt::Debug, num::ParseIntError, pin::Pin, rc::Rc, sync::Arc};

use async_recursion::async_recursion;
use async_trait::async_trait;
use cache_runtime::{Cache, redis_cache, redis_evict, redis_put};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tests::{Redis, Runs};

use crate::support::Broken;

tokio::task_local! {
    static RUNS: Runs;
}

fn ran() {
    RUNS.with(Runs::record);
}

/// Makes the call twice: the first must run a body, and the second must give the same without.
async fn assert_hit<T: Debug>(cache: &Cache, mut call: impl AsyncFnMut() -> T) -> T {
    let runs = Runs::default();
    let missed = RUNS.scope(runs.clone(), cache.scope(call())).await;
    let after_miss = runs.count();
    let hit = RUNS.scope(runs.clone(), cache.scope(call())).await;
    assert!(after_miss > 0, "the first call was served another's entry");
    assert_eq!(runs.count(), after_miss, "the second call ran the body");
    assert_eq!(format!("{hit:?}"), format!("{missed:?}"));
    hit
}

fn setup() -> (Redis, Cache) {
    let redis = Redis::start();
    let cache = redis.cache();
    (redis, cache)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shop {
    tenant: String,
}

fn shop() -> Shop {
    Shop {
        tenant: "acme".into(),
    }
}

#[tokio::test]
async fn every_receiver_and_associated_functions() {
    impl Shop {
        #[redis_cache(key = "{self.tenant}:{id}")]
        async fn by_ref(&self, id: u8) -> String {
            ran();
            format!("{}{id}", self.tenant)
        }
        #[redis_cache(key = self.tenant)]
        async fn by_mut(&mut self) -> usize {
            ran();
            self.tenant.push('!');
            self.tenant.len()
        }
        #[redis_cache(key = "{self.tenant}")]
        async fn by_value(mut self) -> String {
            ran();
            self.tenant.push('!');
            self.tenant
        }
        #[redis_cache(key = "{self.tenant}")]
        async fn by_box(self: Box<Self>) -> Box<Self> {
            ran();
            self
        }
        #[redis_cache(key = "{self.tenant}")]
        async fn by_arc(self: Arc<Self>) -> Arc<Self> {
            ran();
            self
        }
        #[redis_cache(key = "{self.tenant}")]
        async fn by_pin(self: Pin<&mut Self>) -> usize {
            ran();
            self.tenant.len()
        }
        #[redis_cache]
        async fn open(tenant: &str) -> Result<Self, Broken> {
            ran();
            Ok(Self {
                tenant: tenant.into(),
            })
        }
    }
    let (_redis, cache) = setup();
    assert_eq!(
        assert_hit(&cache, async || shop().by_ref(1).await).await,
        "acme1"
    );
    assert_eq!(assert_hit(&cache, async || shop().by_mut().await).await, 5);
    assert_hit(&cache, async || shop().by_value().await).await;
    assert_hit(&cache, async || Box::new(shop()).by_box().await).await;
    assert_hit(&cache, async || Arc::new(shop()).by_arc().await).await;
    assert_hit(&cache, async || Pin::new(&mut shop()).by_pin().await).await;
    assert_eq!(
        assert_hit(&cache, async || Shop::open("acme").await).await,
        Ok(shop())
    );
}

#[tokio::test]
async fn native_trait_methods() {
    trait Priced {
        async fn price(&self, id: u8) -> u32;

        #[redis_cache(key = id)]
        async fn kind(&self, id: u8) -> String {
            ran();
            std::any::type_name::<Self>().into()
        }
    }
    impl Priced for Shop {
        #[redis_cache(prefix = "price", key = "{self.tenant}:{id}")]
        async fn price(&self, id: u8) -> u32 {
            ran();
            id.into()
        }
    }
    impl Priced for u8 {
        async fn price(&self, _: u8) -> u32 {
            0
        }
    }
    let (_redis, cache) = setup();
    assert_hit(&cache, async || shop().price(3).await).await;
    assert_hit(&cache, async || shop().kind(3).await).await;
    assert_eq!(assert_hit(&cache, async || 0_u8.kind(3).await).await, "u8");
}

#[async_trait]
trait Repository: Sync {
    async fn find(
        &self,
        name: &str,
        at: (u8, u8),
        mut_count: u8,
        _: u8,
    ) -> Result<String, Box<dyn Error>>;
    async fn traced_above(&self, id: u8) -> u8;
    async fn traced_below(&self, id: u8) -> u8;
    async fn forget(&mut self, id: u8);
    async fn replace(&self, id: u8) -> Result<u8, Broken>;

    #[redis_cache(prefix = "provided", key = "{id}")]
    async fn provided(&self, id: u8) {
        ran();
    }
}

#[async_trait]
impl Repository for Shop {
    #[redis_cache(prefix = "find", key = "{self.tenant}:{name}:{x}:{y}:{count}")]
    async fn find(
        &self,
        name: &str,
        (x, y): (u8, u8),
        mut count: u8,
        _: u8,
    ) -> Result<String, Box<dyn Error>> {
        ran();
        count += "1".parse::<u8>()?;
        Ok(format!("{} {name} {x} {y} {count}", self.tenant))
    }

    #[tracing::instrument]
    #[redis_cache(prefix = "traced", key = (&self.tenant, id))]
    async fn traced_above(&self, id: u8) -> u8 {
        ran();
        id
    }

    #[redis_cache(prefix = "traced.below", key = "{self.tenant}:{id}")]
    #[tracing::instrument]
    async fn traced_below(&self, id: u8) -> u8 {
        ran();
        id
    }

    #[redis_evict(prefix = "traced", key = "{self.tenant}:{id}")]
    #[redis_evict(prefix = "find", all)]
    async fn forget(&mut self, id: u8) {
        self.tenant.clear();
    }

    #[redis_put(prefix = "traced", key = "{self.tenant}:{id}")]
    #[redis_evict(prefix = "provided", key = id)]
    async fn replace(&self, id: u8) -> Result<u8, Broken> {
        Ok(id + 100)
    }
}

#[tokio::test]
async fn async_trait_methods_through_dyn() {
    let (redis, cache) = setup();
    let repository: &dyn Repository = &shop();
    let found = assert_hit(&cache, async || repository.find("tea", (1, 2), 3, 4).await).await;
    assert_eq!(found.unwrap(), "acme tea 1 2 4");
    assert!(redis.keys().contains(&"cache:find:acme:tea:1:2:3".into()));
    assert_hit(&cache, async || repository.provided(1).await).await;
    assert_hit(&cache, async || repository.traced_above(1).await).await;
    assert_hit(&cache, async || repository.traced_below(1).await).await;

    cache.scope(repository.replace(1)).await.unwrap();
    assert_eq!(cache.scope(repository.traced_above(1)).await, 101);
    cache.scope(shop().forget(1)).await;
    assert_eq!(redis.keys(), ["cache:traced.below:acme:1"]);
}

#[tokio::test]
async fn async_trait_default_keys_use_the_names_as_written() {
    #[async_trait]
    trait Grid {
        #[redis_cache(prefix = "cell")]
        async fn cell((x, y): (u8, u8), _: u8, __arg9: u8) -> u8 {
            ran();
            x + y
        }
    }
    impl Grid for Shop {}
    let (redis, cache) = setup();
    assert_hit(&cache, async || Shop::cell((1, 2), 3, 4).await).await;
    assert_eq!(redis.keys(), ["cache:cell:1:2:4"]);
}

#[tokio::test]
async fn generics_lifetimes_and_where_clauses() {
    #[redis_cache]
    async fn default_of<T: Default + PartialEq + Serialize + DeserializeOwned>() -> T {
        ran();
        T::default()
    }
    #[redis_cache(prefix = "parse", key = "{T}:{N}:{text}")]
    async fn parse<T, const N: usize>(text: &str) -> Result<T, T::Err>
    where
        T: std::str::FromStr + PartialEq + Serialize + DeserializeOwned,
    {
        ran();
        text.repeat(N).parse()
    }
    #[redis_cache]
    async fn longer<'a>(
        a: &'a str,
        b: &'a str,
        suffix: impl AsRef<str> + Serialize,
    ) -> Result<String, &'a str> {
        ran();
        if a.is_empty() {
            Err(b)
        } else {
            Ok(format!("{}{}", a.max(b), suffix.as_ref()))
        }
    }
    struct Table<T>(T);
    impl<T: Default + PartialEq + Serialize + DeserializeOwned> Table<T> {
        #[redis_cache]
        async fn first() -> T {
            ran();
            T::default()
        }
        #[redis_cache(prefix = "table", key = "{T}")]
        async fn named() -> T {
            ran();
            T::default()
        }
    }
    let (redis, cache) = setup();
    assert_hit(&cache, default_of::<u8>).await;
    assert_hit(&cache, default_of::<u16>).await;
    assert_hit(&cache, Table::<u8>::first).await;
    assert_hit(&cache, Table::<u16>::first).await;
    assert_hit(&cache, Table::<u8>::named).await;
    assert_hit(&cache, Table::<u16>::named).await;
    assert_eq!(
        assert_hit(&cache, async || parse::<u32, 2>("7").await).await,
        Ok(77)
    );
    assert_eq!(
        assert_hit(&cache, async || parse::<u64, 3>("7").await).await,
        Ok(777)
    );
    assert!(redis.keys().contains(&"cache:parse:u32:2:7".into()));
    let owned = String::from("b");
    assert_hit(&cache, async || longer("a", &owned, "!").await)
        .await
        .unwrap();
}

#[tokio::test]
async fn any_argument_pattern() {
    struct NoKey;
    #[redis_cache(prefix = "patterns")]
    async fn patterns(
        list: &[u8],
        mut total: u8,
        r#type: &mut String,
        (a, Shop { tenant }): (u8, Shop),
        _: NoKey,
        _spare: u8,
        #[cfg(any())] absent: u8,
    ) -> u8 {
        ran();
        r#type.push_str(&tenant);
        total += list[0] + a;
        total
    }
    #[redis_cache(prefix = "locals", key = "{type}:{__key}:{key}")]
    async fn locals(
        r#type: u8,
        __key: u8,
        key: u8,
        __shape: u8,
        __call: u8,
        __never: u8,
        cache: u8,
    ) -> u8 {
        #![allow(clippy::used_underscore_binding)]
        ran();
        r#type + __key + key + __shape + __call + __never + cache
    }
    let (redis, cache) = setup();
    assert_hit(&cache, async || {
        patterns(&[1], 2, &mut "t".into(), (3, shop()), NoKey, 4).await
    })
    .await;
    assert_eq!(
        assert_hit(&cache, async || locals(1, 2, 3, 4, 5, 6, 7).await).await,
        28
    );
    assert_eq!(
        redis.keys(),
        ["cache:locals:1:2:3", "cache:patterns:(1):2:t:3:acme:4"]
    );
}

#[tokio::test]
async fn any_return_type() {
    type Outcome<T> = Result<T, Broken>;
    #[redis_cache]
    async fn unit() {
        ran();
    }
    #[redis_cache]
    async fn nothing() -> Option<u8> {
        ran();
        None
    }
    #[redis_cache]
    async fn shared() -> Arc<[String]> {
        fn text() -> String {
            "a".into()
        }
        ran();
        Arc::new([text()])
    }
    #[redis_cache]
    async fn aliased(fails: bool) -> Outcome<u8> {
        ran();
        if fails { Err(Broken) } else { Ok(1) }
    }
    #[redis_cache]
    async fn with_anyhow(text: &str) -> anyhow::Result<u8> {
        ran();
        Ok(text.parse()?)
    }
    #[redis_cache]
    async fn early(text: &str) -> Result<u8, Box<dyn Error>> {
        ran();
        if text.is_empty() {
            return Ok(0);
        }
        Ok(text.parse::<u8>()?)
    }
    #[redis_cache]
    async fn opaque(text: &str) -> Result<u8, impl Error + use<>> {
        ran();
        text.parse::<u8>().map_err(|error: ParseIntError| error)
    }
    let (redis, cache) = setup();
    assert_hit(&cache, unit).await;
    assert_hit(&cache, nothing).await;
    assert_hit(&cache, shared).await;
    assert_hit(&cache, async || aliased(false).await)
        .await
        .unwrap();
    assert_hit(&cache, async || with_anyhow("1").await)
        .await
        .unwrap();
    assert_hit(&cache, async || early("").await).await.unwrap();
    assert_hit(&cache, async || early("2").await).await.unwrap();
    assert_hit(&cache, async || opaque("2").await)
        .await
        .unwrap();

    let (stored, runs) = (redis.keys(), Runs::default());
    let failures = async {
        for _ in 0..2 {
            assert_eq!(aliased(true).await, Err(Broken));
            assert!(early("x").await.unwrap_err().is::<ParseIntError>());
            assert!(with_anyhow("x").await.unwrap_err().is::<ParseIntError>());
        }
    };
    RUNS.scope(runs.clone(), cache.scope(failures)).await;
    assert_eq!((runs.count(), redis.keys()), (6, stored));
}

#[tokio::test]
async fn send_is_neither_required_nor_lost() {
    #[redis_cache(key = counter.get())]
    async fn not_send(counter: Rc<Cell<u8>>) -> Rc<u8> {
        ran();
        tokio::task::yield_now().await;
        Rc::new(counter.get())
    }
    /// The error isn't `Send`, and the argument and value aren't `Sync`, yet the future is `Send`.
    #[redis_cache(key = "{name}", tags = ["{name}"], unless = |value| value.get() == 0)]
    async fn send(name: &str, cell: Cell<u8>) -> Result<Cell<u8>, Box<dyn Error>> {
        ran();
        tokio::task::yield_now().await;
        Ok(cell)
    }
    #[redis_evict(prefix = "other", key = name)]
    #[redis_put(prefix = "other.put", key = name)]
    async fn update(name: &str) -> Result<Cell<u8>, Box<dyn Error>> {
        Ok(Cell::new(name.parse()?))
    }
    let (_redis, cache) = setup();
    assert_hit(&cache, async || not_send(Rc::default()).await).await;
    let spawned = async || {
        let task = async {
            let name = String::from("1");
            update(&name).await.unwrap();
            send(&name, Cell::new(1)).await.ok()
        };
        tokio::spawn(RUNS.scope(RUNS.get(), cache.scope(task)))
            .await
            .unwrap()
    };
    assert_hit(&cache, spawned).await.unwrap();
}

#[tokio::test]
async fn recursion_loads_each_argument_once() {
    #[redis_cache(prefix = "fibonacci")]
    async fn fibonacci(n: u64) -> u64 {
        ran();
        if n < 2 {
            n
        } else {
            Box::pin(fibonacci(n - 1)).await + Box::pin(fibonacci(n - 2)).await
        }
    }
    let (_redis, cache) = setup();
    let runs = Runs::default();
    let spawned = tokio::spawn(RUNS.scope(runs.clone(), cache.scope(fibonacci(40))));
    assert_eq!((spawned.await.unwrap(), runs.count()), (102_334_155, 41));
}

#[tokio::test]
async fn functions_made_by_macros_nest_without_growing() {
    macro_rules! level {
        ($name:ident, $key:literal, $ttl:expr, |$argument:ident| $body:expr) => {
            #[redis_cache(key = $key, ttl = $ttl)]
            async fn $name($argument: u8) -> u8 {
                ran();
                $body
            }
        };
    }
    macro_rules! levels {
        ($($name:ident > $below:ident),*) => {$(level!($name, "{n}", "5m", |n| $below(n).await + 1);)*};
    }
    macro_rules! method {
        ($key:literal) => {
            impl Shop {
                #[redis_cache(key = $key)]
                async fn generated(&self, id: u8) -> u8 {
                    ran();
                    id
                }
            }
        };
    }
    level!(l0, "{n}", 300, |n| n);
    levels!(
        l1 > l0,
        l2 > l1,
        l3 > l2,
        l4 > l3,
        l5 > l4,
        l6 > l5,
        l7 > l6,
        l8 > l7,
        l9 > l8,
        l10 > l9
    );
    method!("{self.tenant}:{id}");

    let (redis, cache) = setup();
    assert_eq!(size_of_val(&l10(0)), size_of_val(&l0(0)));
    assert_eq!(assert_hit(&cache, async || l10(0).await).await, 10);
    assert_eq!(redis.keys().len(), 11);
    assert_hit(&cache, async || shop().generated(1).await).await;
}

#[tokio::test]
async fn instrument_above_or_below() {
    #[tracing::instrument(err)]
    #[redis_cache]
    async fn above(id: u8) -> Result<u8, Broken> {
        ran();
        Ok(id)
    }
    #[redis_cache]
    #[tracing::instrument(ret)]
    async fn below(name: &str) -> usize {
        ran();
        name.len()
    }
    let (_redis, cache) = setup();
    assert_hit(&cache, async || above(1).await).await.unwrap();
    assert_hit(&cache, async || below("a").await).await;
}

#[tokio::test]
async fn the_cache_option_takes_a_value_a_reference_or_a_field() {
    struct Service {
        cache: Cache,
    }
    impl Service {
        #[redis_cache(key = id, cache = self.cache)]
        async fn field(&mut self, id: u8) -> u8 {
            ran();
            self.cache = self.cache.clone();
            id
        }
    }
    #[redis_cache(key = id, cache = cache.clone())]
    async fn value(cache: Arc<Cache>, id: u8) -> u8 {
        ran();
        drop(cache);
        id
    }
    let (redis, cache) = setup();
    let mut service = Service {
        cache: cache.clone(),
    };
    assert_hit(&Cache::disabled(), async || service.field(1).await).await;
    assert_hit(&Cache::disabled(), async || {
        value(Arc::new(cache.clone()), 1).await
    })
    .await;
    assert_eq!(redis.keys().len(), 2);
}

#[tokio::test]
async fn an_evicting_function_may_return_anything() {
    #[redis_evict(prefix = "user", key = id)]
    async fn opaque(id: u8) -> impl Iterator<Item = u8> {
        0..id
    }
    let (redis, cache) = setup();
    redis.run(&["SET", "cache:user:3", "old"]);
    assert_eq!(cache.scope(opaque(3)).await.count(), 3);
    assert!(redis.keys().is_empty());
}

#[tokio::test]
async fn async_recursion_works_below_the_attribute() {
    #[redis_cache(prefix = "below", skip(runs))]
    #[async_recursion]
    async fn below(runs: &Runs, n: u32) -> u32 {
        runs.record();
        if n == 0 {
            0
        } else {
            below(runs, n - 1).await + n
        }
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    for _ in 0..2 {
        assert_eq!(cache.scope(below(&runs, 3)).await, 6);
    }
    assert_eq!(runs.count(), 4);
}
