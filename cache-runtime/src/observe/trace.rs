//! A `tracing` span for a cached call, and one inside it for its body.

use tracing::{Span, field, info_span};

use super::ReadOutcome;
use crate::{error::Error, key::Key};

/// Whether cached calls make spans. Set it with [`traces`](crate::CacheBuilder::traces).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Traces {
    /// No spans.
    #[default]
    Off,
    /// Spans with the prefix and the outcome.
    On,
    /// The same with the key, which may be personal data.
    WithKeys,
}

/// Dropping it ends the span.
pub(crate) struct Trace {
    span: Span,
    prefix: Box<str>,
    shows_key: bool,
    outcome: Option<ReadOutcome>,
}

impl Trace {
    /// `None` if traces are off, or no subscriber wants the span.
    pub(crate) fn start(traces: Traces, operation: &str, prefix: &str) -> Option<Box<Self>> {
        (traces != Traces::Off).then_some(())?;
        let span = info_span!(
            target: "cache_runtime",
            "redis_cache",
            otel.name = format!("{operation} {prefix}"),
            db.system.name = "redis",
            db.operation.batch.size = field::Empty,
            cache.prefix = prefix,
            cache.key = field::Empty,
            cache.outcome = field::Empty,
            "error.type" = field::Empty,
        );
        (!span.is_disabled()).then(|| {
            Box::new(Self {
                span,
                prefix: prefix.into(),
                shows_key: traces == Traces::WithKeys,
                outcome: None,
            })
        })
    }

    pub(crate) fn note_key(&self, key: &Key) {
        if self.shows_key {
            self.span.record("cache.key", key.to_string());
        }
    }

    pub(crate) fn note_batch(&self, ids: usize) {
        self.span.record("db.operation.batch.size", ids);
    }

    /// Of several outcomes, as in a batch, the span gets the last in the enum's order.
    pub(crate) fn note(&mut self, outcome: ReadOutcome) {
        self.outcome = self.outcome.max(Some(outcome));
    }

    pub(crate) fn note_failure(&self, error: &Error) {
        self.span.record("error.type", field::debug(error.kind()));
    }

    pub(crate) fn span_of_body(&self) -> Span {
        info_span!(
            target: "cache_runtime",
            parent: &self.span,
            "redis_cache.load",
            otel.name = format!("load {}", self.prefix),
        )
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if let Some(outcome) = self.outcome {
            let name = ReadOutcome::NAMES[outcome as usize];
            self.span.record("cache.outcome", name);
        }
    }
}
