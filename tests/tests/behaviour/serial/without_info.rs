//! A checkpoint on a server whose scripts can't tell that it has restarted.

use std::collections::HashSet;

use futures_util::future::join_all;
use tests::Redis;

use super::support::{Table, take};

#[tokio::test]
async fn no_number_repeats_after_a_restart_from_an_old_snapshot() {
    let (mut redis, table) = (Redis::without_commands(&["INFO", "TIME"]), Table::new());
    let caches = [redis.cache(), redis.cache()];
    let serials = caches.each_ref().map(|cache| table.serial(cache));
    let mut numbers = take(&serials[0], 5).await;
    redis.run(&["SAVE"]);
    for _ in 0..2 {
        let newcomer = table.serial(&redis.cache());
        let takers = [&serials[0], &serials[0], &serials[1], &newcomer];
        numbers.extend(join_all(takers.map(|s| take(s, 25))).await.concat());
        redis.kill();
        redis.restart();
        for cache in &caches {
            cache.ping().await.unwrap();
        }
    }
    assert_eq!(numbers[..5], [1, 2, 3, 4, 5]);
    assert_eq!(numbers.iter().collect::<HashSet<_>>().len(), 205);
    assert!(table.reservations.count() < 50);
}

#[tokio::test]
async fn start_above_ends_the_blocks_that_other_processes_hold() {
    let (redis, table) = (Redis::without_commands(&["INFO"]), Table::new());
    let (first, second) = (table.serial(&redis.cache()), table.serial(&redis.cache()));
    // Its blocks have grown to 8, so it holds 9 to 15.
    assert_eq!(take(&first, 8).await[7], 8);
    assert_eq!(take(&second, 1).await, [16]);
    second.start_above(12).await.unwrap();
    assert!(take(&first, 1).await[0] > 12);
}
