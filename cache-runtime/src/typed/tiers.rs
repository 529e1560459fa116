//! Where an enabled cache keeps values, and what it changes about its functions' options.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::{codec::CodecChoice, controls::Controls, settings::Settings};
use crate::{error::Error, key::Prefix, store::Store};

#[derive(Clone, Debug)]
pub(crate) struct TierSettings {
    pub(crate) default_codec: CodecChoice,
    #[cfg(feature = "local")]
    pub(crate) local_capacity: usize,
}

pub(crate) struct Tiers {
    pub(crate) store: Arc<Store>,
    #[cfg(feature = "local")]
    pub(super) copies: Arc<super::local::Copies>,
    default_codec: CodecChoice,
    controls: ArcSwap<Controls>,
    /// Spares calls the look at `controls`.
    has_controls: AtomicBool,
    /// Keeps those two in step.
    changing: Mutex<()>,
}

impl Tiers {
    pub(crate) fn new(store: Store, settings: &TierSettings) -> Self {
        Self {
            store: Arc::new(store),
            #[cfg(feature = "local")]
            copies: Arc::new(super::local::Copies::new(settings.local_capacity)),
            default_codec: settings.default_codec,
            controls: ArcSwap::default(),
            has_controls: AtomicBool::new(false),
            changing: Mutex::default(),
        }
    }

    pub(crate) fn controls(&self) -> Controls {
        Controls::clone(&self.controls.load())
    }

    pub(crate) fn set_controls(&self, controls: Controls) -> Result<(), Error> {
        controls.check(&self.store.keyspace)?;
        let _changing = self.changing.lock();
        if **self.controls.load() != controls {
            tracing::info!(?controls, "the cache's controls have changed");
            self.has_controls
                .store(controls != Controls::default(), SeqCst);
            self.controls.store(Arc::new(controls));
        }
        Ok(())
    }

    /// Applies the default codec and the controls, and gives the audit's rate.
    #[inline]
    pub(super) fn adapt(&self, prefix: Prefix<'_>, settings: &mut Settings) -> f64 {
        settings.default_codec = self.default_codec;
        let rate = self.store.settings.audit.rate;
        if !self.has_controls.load(SeqCst) {
            return rate;
        }
        let control = self
            .controls
            .load()
            .of(&self.store.keyspace.name_of(prefix));
        settings.condition &= control.enabled;
        settings.forced_ttl = control.ttl;
        control.audit.unwrap_or(rate)
    }
}
