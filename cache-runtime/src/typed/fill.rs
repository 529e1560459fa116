//! Storing the rows of a list query, each as an entry of its own.
//!
//! Their keys aren't known before the query, so no lease covers it, and evicting an absent key leaves no mark on
//! that key. So the rows are stored only if Redis has removed no key at all from before the query until the leases
//! are held.

use std::future::poll_fn;

use super::{
    answers::HandedIn,
    driver::{Driver, Handover},
    entry::Conversion,
    invocation::{Invocation, Site},
    modes::bypass,
    options::Options,
    tiers::Tiers,
};
use crate::{key::TaggedKey, observe::Problem, protocol::Purpose};

pub(crate) async fn fill<V, S, E, B: Future<Output = Result<Vec<V>, E>>>(
    tiers: &Tiers,
    site: Site<'_>,
    (mut options, conversion): (Options<'_, S>, Conversion<V, S>),
    key_of: impl Fn(&V) -> TaggedKey,
    query: impl FnOnce() -> B,
) -> Result<Vec<V>, E> {
    let (store, connection) = (&tiers.store, &tiers.store.connection);
    let before = connection.removals().await;
    // A cached call in the query could give a value that lags.
    let rows = bypass(query()).await?;
    let before = match before {
        Ok(before) => before,
        Err(error) => {
            store
                .prefix(site.prefix())
                .meter
                .report(Problem::Redis, error);
            return Ok(rows);
        }
    };
    let is_undisturbed = async || connection.removals().await.is_ok_and(|now| now == before);
    // Giving leases back is a removal too, and would stop the fills that overlap this one.
    if !is_undisturbed().await {
        return Ok(rows);
    }
    let keys: Vec<_> = rows.iter().map(key_of).collect();
    let mut answers = HandedIn {
        values: rows.into_iter().map(Some).collect(),
        functions: options.functions,
        conversion,
    };
    let start = Invocation {
        site,
        settings: &mut options.settings,
        purpose: Purpose::Fill,
        batch: Some(keys.len()),
        key: &mut |index| keys[index].clone(),
        values: &mut answers,
    }
    .begin(Some(tiers));
    let mut driver = Driver::new(Purpose::Fill, start);
    if let Handover::RunBody = poll_fn(|cx| driver.poll(cx, &mut answers)).await {
        // From here on the leases catch evictions, and tags must be older than this.
        driver.poll_body(&mut || ());
        if is_undisturbed().await {
            driver.end_with_values(&mut answers);
        } else {
            driver.end_with_failure(&answers, None, None);
        }
        poll_fn(|cx| driver.poll(cx, &mut answers)).await;
    }
    Ok(answers.values.into_iter().flatten().collect())
}
