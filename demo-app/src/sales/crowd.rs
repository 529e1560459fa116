//! A crowd of made-up buyers, who go through the same [`Sales::buy`] as everyone else.

use std::{sync::Arc, time::Instant};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::task::JoinHandle;

use super::{Purchase, Sales};
use crate::catalogue::ProductId;

const BUYERS: u32 = 2000;
const AT_ONCE: usize = 200;

#[derive(Clone, Copy, Serialize)]
pub struct Progress {
    pub product: ProductId,
    pub buyers: u32,
    pub reserved: u32,
    pub refused: u32,
    pub failed: u32,
    pub millis: u128,
}

/// This instance's latest crowd.
#[derive(Clone, Default)]
pub struct Crowd(Arc<Mutex<Option<Progress>>>);

impl Crowd {
    /// Starts a crowd in the background, unless one is still running.
    pub fn send(&self, sales: &Sales, product: ProductId) -> Option<JoinHandle<()>> {
        let mut latest = self.0.lock();
        if latest.is_some_and(Progress::is_running) {
            return None;
        }
        *latest = Some(Progress {
            product,
            buyers: BUYERS,
            reserved: 0,
            refused: 0,
            failed: 0,
            millis: 0,
        });
        Some(tokio::spawn(self.clone().rush(sales.clone(), product)))
    }

    pub fn progress(&self, product: ProductId) -> Option<Progress> {
        self.0.lock().filter(|progress| progress.product == product)
    }

    /// Forgets a finished crowd, whose figures say nothing about a new sale.
    pub fn clear(&self, product: ProductId) {
        self.0
            .lock()
            .take_if(|progress| progress.product == product && !progress.is_running());
    }

    async fn rush(self, sales: Sales, product: ProductId) {
        let (start, crowd, sales) = (Instant::now(), rand::random::<u16>(), &sales);
        let buy = |n| async move {
            let buyer = format!("crowd-{crowd:04x}-{n}");
            sales.buy(product, &buyer, None).await
        };
        let mut answers = stream::iter(1..=BUYERS).map(buy).buffer_unordered(AT_ONCE);
        while let Some(answer) = answers.next().await {
            if let Some(progress) = &mut *self.0.lock() {
                match answer {
                    Ok(Purchase::Queued { .. }) => progress.reserved += 1,
                    Ok(_) => progress.refused += 1,
                    Err(_) => progress.failed += 1,
                }
                progress.millis = start.elapsed().as_millis();
            }
        }
    }
}

impl Progress {
    fn is_running(self) -> bool {
        self.reserved + self.refused + self.failed < self.buyers
    }
}
