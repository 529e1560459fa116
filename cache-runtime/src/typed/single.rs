//! Reading one value through the cache.

use super::{
    options::Options,
    reader::{Reader, RemoteKeys, Site},
    shape::{ErrorRule, Shape},
    tiers::Tiers,
};
use crate::{
    key::TaggedKey,
    observe::{ReadOutcome, Trace},
    store::{AuditedHit, Load},
};

/// A read that has borrowed all it needs of the arguments, which can now move into the body.
#[doc(hidden)]
pub struct OneValue<'a, V>(Stage<'a, V>);

pub(super) type RemoteRead<'a, V> = (RemoteKeys, Options<'a, V>);

enum Stage<'a, V> {
    Local(V),
    Remote(Box<RemoteRead<'a, V>>),
    Uncached,
}

impl<'a, V> OneValue<'a, V> {
    /// Borrows the options, because a local hit would spend a tenth of its time moving them.
    #[inline]
    pub(crate) fn begin(
        tiers: Option<&Tiers>,
        site: Site<'_>,
        options: &mut Options<'a, V>,
        key: impl FnOnce() -> TaggedKey,
    ) -> Self {
        let Some(reader) = Reader::new(tiers, site, options, 1) else {
            return Self(Stage::Uncached);
        };
        // Not in a tuple with the trace, which would make every local hit copy the key twice.
        let key = key();
        let trace = reader.trace();
        if let Some(trace) = &trace {
            trace.note_key(key.key());
        }
        let Some(value) = reader.local_copy(options, &key) else {
            return Self::remote(reader, options, &key, trace);
        };
        if let Some(mut trace) = trace {
            trace.note(ReadOutcome::LocalHit);
        }
        Self(Stage::Local(value))
    }

    /// Apart, so that a local hit's code stays small.
    #[inline(never)]
    fn remote(
        reader: Reader<'_>,
        options: &Options<'a, V>,
        key: &TaggedKey,
        trace: Option<Box<Trace>>,
    ) -> Self {
        let mut remote = Box::new((reader.remote(options, 1), options.clone()));
        remote.0.lookup.trace = trace;
        reader.add(&mut remote.0, 0, key);
        Self(Stage::Remote(remote))
    }

    #[doc(hidden)]
    #[inline]
    pub fn finish<R, F, B: Future<Output = R>>(
        self,
        stale_if: ErrorRule<'_, R>,
        shape: Shape<R, V, F>,
        body: impl FnOnce() -> B,
    ) -> impl Future<Output = R> {
        self.finish_with(stale_if, shape, body, |_, _, _| ())
    }

    /// Only this is compiled for each function. Each stage is boxed, so that a hit doesn't carry the state
    /// of later ones, and nested cached calls don't add up.
    pub(super) async fn finish_with<R, F, B: Future<Output = R>, C: FnOnce() -> B>(
        self,
        stale_if: ErrorRule<'_, R>,
        shape: Shape<R, V, F>,
        body: C,
        after_hit: impl FnOnce(Box<RemoteRead<'a, V>>, Shape<R, V, F>, C),
    ) -> R {
        let mut remote = match self.0 {
            Stage::Local(value) => return (shape.value)(value),
            Stage::Uncached => return Box::pin(body()).await,
            Stage::Remote(remote) => remote,
        };
        let (load, audited) = match Box::pin(resolve(&mut remote)).await {
            (Some((value, None)), _) => {
                let output = shape.value;
                after_hit(remote, shape, body);
                return output(value);
            }
            (Some((value, Some(hit))), _) => (
                Some(remote.0.lookup.audit_load()),
                Some(Box::new((value, hit))),
            ),
            (None, load) => (load, None),
        };
        let (value_in, output_of) = (shape.value_in, shape.value);
        let inspect = move |output: &mut R, load: &mut Option<Load>| {
            stale_if.limit_stale(output, load);
            match audited {
                // The audit mustn't turn a hit into a failure.
                Some(audited) if value_in(output).is_none() => {
                    (*output, *load) = (output_of(audited.0), None);
                    None
                }
                audited => audited,
            }
        };
        let remote = &*remote;
        let settle =
            move |shape, result, load, audited| conclude(remote, audited, shape, result, load);
        Box::pin(shape.run(load, Box::pin(body()), inspect, settle)).await
    }
}

/// The value, with its entry if it is to be audited, or else the right to load it.
async fn resolve<V>(
    (keys, options): &mut RemoteRead<'_, V>,
) -> (Option<(V, Option<Box<AuditedHit>>)>, Option<Load>) {
    let mut found = None;
    let load = options
        .gather(keys, |_, value, hit| found = Some((value, hit)))
        .await;
    (found, load)
}

async fn conclude<R, V, F>(
    (keys, options): &RemoteRead<'_, V>,
    audited: Option<Box<(V, Box<AuditedHit>)>>,
    shape: Shape<R, V, F>,
    result: Result<V, F>,
    load: Option<Load>,
) -> R {
    if let (Some((cached, hit)), Ok(fresh)) = (audited.map(|audited| *audited), &result) {
        options.compare(&keys.lookup, *hit, &cached, fresh);
        return shape.join(result);
    }
    let Some(load) = load else {
        return shape.join(result);
    };
    match result {
        Ok(value) => {
            let stored = load.store(&mut |_, limit, meter| options.storable(&value, limit, meter));
            stored.await;
            (shape.value)(value)
        }
        Err(failure) => {
            let (mut stale, failure) = options.recover(load, &shape, failure).await;
            stale.pop().map_or_else(
                || (shape.failure)(failure),
                |(_, value)| (shape.value)(value),
            )
        }
    }
}
