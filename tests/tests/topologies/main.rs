//! Cluster, Sentinel, TLS and the least ACL, against real servers.

mod acl;
mod cluster;
mod migration;
mod sentinel;
mod shard_loss;
mod shop;
mod tls;
mod tour;

use cache_runtime::{CacheBuilder, ErrorKind};
use tests::PATIENT;

/// Checks that connecting fails in this way, with a message that holds the fix.
async fn assert_refused(builder: CacheBuilder, kind: ErrorKind, fix: &str) {
    let cache = builder.timeout(PATIENT).build().unwrap();
    let error = cache.ping().await.unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(fix),
        "wanted {fix}: {error:?}"
    );
    assert!(!format!("{error:?} {cache:?}").contains("hunter"));
    assert_eq!(shop::Shop::default().price(&cache, 1).await, 0);
}
