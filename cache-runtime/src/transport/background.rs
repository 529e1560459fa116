//! The thread that keeps a connection's deadlines, and does the work that must outlive a caller.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    thread,
    time::Instant,
};

use futures_util::future::BoxFuture;

use tokio::{runtime, sync::oneshot, task::JoinHandle, time};

use crate::error::{Error, ErrorKind};

/// Dropping it ends the thread and its tasks.
pub(super) struct Background {
    runtime: runtime::Handle,
    _stop: oneshot::Sender<()>,
}

impl Background {
    pub(super) fn start() -> Result<Self, Error> {
        Self::try_start().map_err(|cause| {
            let message = format!("can't start the Redis connection's thread: {cause}");
            Error::new(ErrorKind::System, message).caused_by(cause)
        })
    }

    fn try_start() -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (built, handle) = std::sync::mpsc::sync_channel(1);
        // Built on its own thread, because dropping a runtime inside another one panics.
        let run = move || match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                _ = built.send(Ok(runtime.handle().clone()));
                _ = runtime.block_on(stopped);
                runtime.shutdown_background();
            }
            Err(cause) => _ = built.send(Err(cause)),
        };
        thread::Builder::new()
            .name("redis-cache".into())
            .spawn(run)?;
        Ok(Self {
            runtime: handle.recv().map_err(io::Error::other)??,
            _stop: stop,
        })
    }

    /// For tasks that start others. It doesn't keep the thread alive.
    pub(super) fn runtime(&self) -> &runtime::Handle {
        &self.runtime
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(task)
    }

    pub(super) async fn sleep_until(&self, deadline: Instant) {
        let sleep = {
            let _ours = self.runtime.enter();
            time::sleep_until(deadline.into())
        };
        sleep.await;
    }

    pub(super) async fn before<T>(
        &self,
        deadline: Instant,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            output = future => Some(output),
            () = self.sleep_until(deadline) => None,
        }
    }
}

pub(super) fn finish_anyway<T: Send + 'static>(
    background: Arc<Background>,
    work: impl Future<Output = T> + Send + 'static,
) -> Finishing<T> {
    Finishing {
        work: Some(Box::pin(work)),
        background,
    }
}

/// Work that moves to the background thread if it is dropped before its end.
pub(crate) struct Finishing<T: Send + 'static> {
    work: Option<BoxFuture<'static, T>>,
    background: Arc<Background>,
}

impl<T: Send + 'static> Future for Finishing<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // Taken out meanwhile, so that work that panics isn't polled again.
        let Some(mut work) = self.work.take() else {
            return Poll::Pending;
        };
        let poll = work.as_mut().poll(cx);
        if poll.is_pending() {
            self.work = Some(work);
        }
        poll
    }
}

impl<T: Send + 'static> Drop for Finishing<T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.background.spawn(work);
        }
    }
}
