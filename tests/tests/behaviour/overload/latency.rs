//! A server so far away that a dial takes longer than the timeout.

use std::time::Duration;

use cache_runtime::Cache;
use tests::{Authority, Logs, Redis, SlowLink};

use crate::support::{Table, assert_no_outage};

#[tokio::test]
async fn tls_connects_over_a_long_round_trip_without_an_outage() {
    let (authority, logs) = (Authority::named("ours"), Logs::capture());
    let redis = Redis::with_config(&authority.config(&[("tls-auth-clients", "no")]));
    let round_trip = Duration::from_millis(260);
    let link = SlowLink::to(redis.tls_port().unwrap(), SlowLink::UNLIMITED, round_trip);
    let address = format!("127.0.0.1:{}", link.port());
    let builder = Cache::builder(format!("rediss://{address}"));
    let cache = builder.tls_ca(authority.pem()).build().unwrap();

    // The large value needs a further connection.
    for table in [Table::new("small", 10), Table::new("large", 100_000)] {
        for _ in 0..2 {
            table.get(&cache, 1).await;
        }
        assert_eq!(table.loads(), 1);
    }
    assert_no_outage(&cache);
    assert_eq!(logs.warnings_with(&address), [""; 0]);
}
