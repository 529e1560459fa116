use cache_runtime::{redis_cache, redis_evict};

#[redis_cache]
fn not_async(id: u64) -> u64 {
    id
}

#[redis_evict(prefix = "user", all)]
struct NoFunction;

trait Repository {
    #[redis_cache(key = "{id}")]
    async fn no_body(&self, id: u64) -> u64;
}

impl NoFunction {
    #[redis_cache(prefix = "user")]
    async fn method_without_key(&self, id: u64) -> u64 {
        id
    }
}

#[redis_cache(prefix = "setting", key = "{name}")]
async fn type_missing_from_key<T: Default + cache_runtime::Cacheable>(name: &str) -> T {
    drop(name.to_owned());
    T::default()
}

#[async_recursion::async_recursion]
#[redis_cache]
async fn rewritten_first(_n: u32) {}

// The functions are still there, so their callers get no errors.
fn main() {
    not_async(1);
    drop(NoFunction.method_without_key(1));
}
