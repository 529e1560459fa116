//! The pipeline: callers queue requests, and one task sends them in batches and hands out the replies.

mod gathering;
mod queue;
mod reads;
mod request;
mod runs;
mod traffic;
mod watchdog;
mod window;

use std::{
    future::poll_fn,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[cfg(feature = "cluster")]
pub(super) use self::reads::clock_in;
use self::{gathering::Gathering, queue::Queue};
pub(super) use self::{
    queue::Intake,
    request::{Extent, Queued, ReadRequest, Request, RunRequest, all_failed},
    traffic::Traffic,
    watchdog::{Ending, Watchdog},
};
pub(crate) use self::{
    request::{Commands, HEAD, ReadMode, Reading, Readings, RedisKeys, Replies},
    traffic::CHUNK,
};
use super::{
    failure,
    wire::{Command, Frame, Polled, Stream},
};
use crate::error::Error;

pub(super) struct Pipe {
    queue: Mutex<Queue>,
    /// `None` while there is no socket.
    traffic: Mutex<Option<Traffic>>,
    /// How often the driver has run. If it stands still though it was woken, its runtime is blocked.
    turns: AtomicUsize,
}

impl Pipe {
    pub(super) fn new(intake: Intake, timeout: Duration) -> Self {
        Self {
            queue: Mutex::new(Queue::new(intake, timeout)),
            traffic: Mutex::default(),
            turns: AtomicUsize::new(0),
        }
    }

    /// Queues or fails the request, or else gives it back for another pipe.
    #[inline]
    pub(super) fn submit(&self, request: Request) -> Option<Request> {
        let mut queue = self.queue.lock();
        match &queue.intake {
            Intake::Open => queue.push(request),
            Intake::Elsewhere => return Some(request),
            Intake::Refused(error) => request.fail(error),
        }
        let is_due = queue.len() >= queue.wake_driver_at;
        let wakers = [queue.driver.take_if(|_| is_due), queue.watchdog.take()];
        drop(queue);
        wakers.into_iter().flatten().for_each(Waker::wake);
        None
    }

    /// Sends a command that concerns this very socket, past the queue. A refusal is still a frame here.
    pub(super) async fn call_ahead(&self, command: Command) -> Result<Frame, Error> {
        let (caller, replies) = oneshot::channel();
        let run = RunRequest {
            commands: vec![command],
            queued: Instant::now(),
            caller,
        };
        match self.traffic.lock().as_mut() {
            Some(traffic) => traffic.write_runs(vec![run], Instant::now()),
            None => run.fail(&failure::stopped()),
        }
        self.wake_driver();
        let reply = replies
            .await
            .ok()
            .and_then(|(_, mut replies)| replies.pop());
        reply.unwrap_or_else(|| Err(failure::missing_reply()))
    }

    /// Says what becomes of new requests. Those that are queued stay only if that is `Open`.
    pub(super) fn set_intake(&self, intake: Intake, elsewhere: Option<&Self>) {
        let mut queue = self.queue.lock();
        let queued = match intake {
            Intake::Open => Vec::new(),
            _ => queue.take_all(),
        };
        queue.intake = intake;
        drop(queue);
        self.resubmit(queued, elsewhere);
    }

    fn resubmit(&self, requests: Vec<Request>, elsewhere: Option<&Self>) {
        for request in requests.into_iter().filter_map(|r| self.submit(r)) {
            elsewhere.map(|pipe| pipe.submit(request));
        }
    }

    /// Waits until no reply is owed. It is for a pipe that takes no more requests.
    pub(super) async fn drained(&self) {
        while self
            .traffic
            .lock()
            .as_ref()
            .is_some_and(|traffic| traffic.callers() > 0)
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub(super) fn attach(&self, traffic: Traffic) {
        *self.traffic.lock() = Some(traffic);
    }

    /// Closes the socket. The reads that were in flight are submitted again.
    pub(super) fn detach(&self, error: &Error, elsewhere: Option<&Self>) {
        let traffic = self.traffic.lock().take();
        if let Some(traffic) = traffic {
            self.resubmit(traffic.close(error), elsewhere);
        }
        self.wake_driver();
    }

    fn wake_driver(&self) {
        let driver = self.queue.lock().driver.take();
        driver.into_iter().for_each(Waker::wake);
    }

    /// Moves the bytes, on the runtime that `stream` is registered with, until the socket fails or is detached.
    pub(super) async fn drive(self: Arc<Self>, mut stream: Box<dyn Stream>) -> io::Error {
        let mut gathering = Gathering::default();
        poll_fn(
            |cx| match self.turn(&mut Polled(&mut *stream, cx), &mut gathering) {
                Ok(()) => Poll::Pending,
                Err(error) => Poll::Ready(error),
            },
        )
        .await
    }

    fn turn(&self, io: &mut Polled<'_, '_>, gathering: &mut Gathering) -> io::Result<()> {
        self.turns.fetch_add(1, Relaxed);
        let mut traffic = self.traffic.lock();
        let traffic = traffic.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let answered = traffic.receive(io)?;
        let mut queue = self.queue.lock();
        if answered > 0 {
            gathering.note_callers(answered + traffic.callers() + queue.len());
        }
        let awaited = gathering.wait_for(queue.len());
        queue.wake_driver_at = awaited.unwrap_or(1);
        queue.driver.get_or_insert_with(|| io.1.waker().clone());
        drop(queue);
        if awaited.is_none() {
            return traffic.send(&self.queue, io);
        }
        // One poll of this makes tokio wake the task again, once the other ready tasks have run.
        _ = pin!(tokio::task::yield_now()).poll(io.1);
        Ok(())
    }
}
