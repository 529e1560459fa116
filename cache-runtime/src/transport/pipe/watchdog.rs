//! Watching a pipe from the background thread, which keeps all its deadlines.
//!
//! Redis is away when it owes a reply and nothing moves for one timeout. Time in our own queue, or in a
//! blocked runtime, says nothing about Redis. So the watchdog tries the socket itself before it judges.

use std::{
    future::poll_fn,
    io,
    sync::atomic::Ordering::Relaxed,
    task::Poll,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time,
};

use super::{
    Pipe,
    queue::Intake,
    request::{Commands, Replies, Request, RunRequest},
    traffic::{Debt, Traffic},
};
use crate::{
    error::Error,
    transport::{address::Address, failure, wire::Command},
};

const HEARTBEAT: Duration = Duration::from_millis(500);

/// How often a pipe is looked at while it is in use.
const TICK: Duration = Duration::from_millis(10);

/// How long a lane's callers use the main pipe after its runtime was found blocked.
const DIVERSION: Duration = Duration::from_millis(500);

/// How often the socket is read while `local` copies depend on its pushes.
const PUSH_CHECK: Duration = Duration::from_millis(50);

/// The operating system takes a large command long before Redis has it. So each byte of the command that is owed a
/// reply extends the timeout: as for a link of 10 KB/s while Redis answers another pipe, and else of 1 MB/s.
const TIME_PER_BYTE_IF_ALIVE: Duration = Duration::from_micros(100);
const TIME_PER_BYTE: Duration = Duration::from_micros(1);

pub(in crate::transport) enum Ending {
    Closed(Error),
    Silent(Error),
}

pub(in crate::transport) struct Watchdog<'a> {
    pub pipe: &'a Pipe,
    /// Where requests go while the pipe's runtime is blocked.
    pub main: Option<&'a Pipe>,
    /// The pipe's socket, apart from any runtime.
    pub socket: socket2::Socket,
    pub address: &'a Address,
    pub timeout: Duration,
    /// When the server last answered a heartbeat, on any pipe.
    pub heard: &'a Mutex<Option<Instant>>,
}

/// What the watchdog remembers from one look to the next.
struct Memory {
    looked: Instant,
    turns: usize,
    /// The driver was woken at the last look.
    was_woken: bool,
    diverted_until: Option<Instant>,
    progress: Option<usize>,
    quiet: Duration,
    next_heartbeat: Instant,
    /// `None` unless `local` copies depend on the pipe.
    next_push_check: Option<Instant>,
    heartbeat: Option<oneshot::Receiver<(Commands, Replies)>>,
}

impl Watchdog<'_> {
    pub async fn run(self) -> Ending {
        let tick = TICK.min(self.timeout / 4);
        let mut memory = Memory {
            looked: Instant::now(),
            turns: 0,
            was_woken: false,
            diverted_until: None,
            progress: None,
            quiet: Duration::ZERO,
            next_heartbeat: Instant::now() + HEARTBEAT,
            next_push_check: None,
            heartbeat: None,
        };
        loop {
            time::sleep(tick).await;
            match self.look(&mut memory) {
                Ok(true) => {}
                Ok(false) => {
                    let next_heartbeat = memory.next_heartbeat;
                    let next_look = memory
                        .next_push_check
                        .map_or(next_heartbeat, |at| at.min(next_heartbeat));
                    _ = time::timeout_at(next_look.into(), self.next_request()).await;
                }
                Err(ending) => return ending,
            }
        }
    }

    /// Whether the pipe is in use.
    fn look(&self, memory: &mut Memory) -> Result<bool, Ending> {
        let now = Instant::now();
        // If this thread was held up, Redis may have been held up with it.
        let elapsed = (now - memory.looked).min(self.timeout / 4);
        memory.looked = now;
        self.keep_heartbeat(memory, now)?;
        self.check_for_pushes(memory, now)?;
        let is_queue_empty = {
            let mut queue = self.pipe.queue.lock();
            queue.expire(now);
            queue.is_empty()
        };
        let Some(debt) = self.pipe.traffic.try_lock().map(|t| t.as_ref()?.debt()) else {
            return Ok(true);
        };
        let has_work = debt.is_some() || !is_queue_empty;
        let has_turned = self.keep_moving(memory, has_work, now)?;
        self.judge(memory, debt, elapsed)?;
        Ok(has_work || has_turned)
    }

    /// Does the driver's work if its runtime is blocked. Says whether the driver has run since the last look.
    fn keep_moving(
        &self,
        memory: &mut Memory,
        has_work: bool,
        now: Instant,
    ) -> Result<bool, Ending> {
        let turns = self.pipe.turns.load(Relaxed);
        let has_turned = turns != std::mem::replace(&mut memory.turns, turns);
        if has_turned || !has_work {
            memory.was_woken = false;
        } else if memory.was_woken {
            if self.main.is_some() {
                self.pipe.set_intake(Intake::Elsewhere, self.main);
                memory.diverted_until = Some(now + DIVERSION);
            }
            self.move_bytes()?;
        } else {
            memory.was_woken = true;
            self.pipe.wake_driver();
        }
        if memory.diverted_until.take_if(|end| *end < now).is_some() {
            self.pipe.set_intake(Intake::Open, None);
        }
        Ok(has_turned)
    }

    fn judge(
        &self,
        memory: &mut Memory,
        debt: Option<Debt>,
        elapsed: Duration,
    ) -> Result<(), Ending> {
        let progress = debt.map(|debt| debt.progress);
        let has_moved = progress != std::mem::replace(&mut memory.progress, progress);
        let (Some(debt), false) = (debt, has_moved) else {
            memory.quiet = Duration::ZERO;
            return Ok(());
        };
        memory.quiet += elapsed;
        // Only an answer from after this pipe fell quiet counts.
        let is_alive = self
            .heard
            .lock()
            .is_some_and(|at| at.elapsed() < memory.quiet.min(HEARTBEAT + self.timeout));
        let per_byte = if is_alive {
            TIME_PER_BYTE_IF_ALIVE
        } else {
            TIME_PER_BYTE
        };
        let allowance = per_byte * debt.size.try_into().unwrap_or(u32::MAX);
        if memory.quiet >= self.timeout + allowance
            && self.move_bytes()?.map(|debt| debt.progress) == progress
        {
            return Err(Ending::Silent(failure::silent(self.address, self.timeout)));
        }
        Ok(())
    }

    /// Reads and writes without the driver, and gives what is owed afterwards.
    fn move_bytes(&self) -> Result<Option<Debt>, Ending> {
        let exchange = |traffic: &mut Traffic| {
            traffic.receive(&mut &self.socket)?;
            traffic.send(&self.pipe.queue, &mut &self.socket)?;
            io::Result::Ok(traffic.debt())
        };
        let debt = self.pipe.traffic.lock().as_mut().map(exchange);
        // It has to learn of what is left to write.
        self.pipe.wake_driver();
        debt.and_then(Result::ok)
            .ok_or_else(|| Ending::Closed(failure::closed(self.address)))
    }

    /// `now` is from before the read, so a freeze at any point can't make waiting pushes pass for handled ones.
    fn check_for_pushes(&self, memory: &mut Memory, now: Instant) -> Result<(), Ending> {
        if self.main.is_some() || memory.next_push_check.is_some_and(|at| now < at) {
            return Ok(());
        }
        let mut traffic = self.pipe.traffic.lock();
        let Some(traffic) = traffic
            .as_mut()
            .and_then(|t| t.watched().is_some().then_some(t))
        else {
            return Ok(());
        };
        let answered = traffic.receive(&mut &self.socket);
        if answered.map_err(|_| Ending::Closed(failure::closed(self.address)))? > 0 {
            self.pipe.wake_driver();
        }
        traffic
            .watched()
            .inspect(|tracking| tracking.note_read(now));
        memory.next_push_check = Some(now + PUSH_CHECK);
        Ok(())
    }

    fn keep_heartbeat(&self, memory: &mut Memory, now: Instant) -> Result<(), Ending> {
        match memory.heartbeat.as_mut().map(oneshot::Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => return Ok(()),
            // A server that is loading, or that no longer accepts the login, is not back.
            Some(Ok((_, mut replies))) => match replies.pop() {
                Some(Ok(reply)) if reply.refusal().is_some_and(|(code, _)| code != "NOPERM") => {
                    failure::admitted(self.address, reply).map_err(Ending::Closed)?;
                }
                Some(Ok(_)) => *self.heard.lock() = Some(now),
                _ => {}
            },
            _ => {}
        }
        memory.heartbeat = None;
        if now >= memory.next_heartbeat {
            let (caller, reply) = oneshot::channel();
            self.pipe.queue.lock().push(Request::Run(RunRequest {
                commands: vec![Command::new("PING")],
                queued: now,
                caller,
            }));
            self.pipe.wake_driver();
            (memory.heartbeat, memory.next_heartbeat) = (Some(reply), now + HEARTBEAT);
        }
        Ok(())
    }

    async fn next_request(&self) {
        let mut is_registered = false;
        poll_fn(|cx| {
            let mut queue = self.pipe.queue.lock();
            if is_registered || !queue.is_empty() {
                return Poll::Ready(());
            }
            (queue.watchdog, is_registered) = (Some(cx.waker().clone()), true);
            Poll::Pending
        })
        .await;
    }
}
