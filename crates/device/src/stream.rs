//! Streams, and the events that order them and time them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;

use crate::capture::Frontier;
use crate::ipc::Counters;
use crate::queue::{DEFAULT_STREAM, Stamp, Submission, Ticket};
use crate::signal::poll_until;
use crate::{Context, Result, Status, Token, Work};

/// A sequence of work. What has been submitted still runs if the stream is dropped.
#[derive(Clone)]
pub struct Stream {
    context: Context,
    id: u64,
    blocking: bool,
}

/// A point in a stream. Each record replaces the last.
#[derive(Clone, Default)]
pub struct Event {
    mark: Arc<Mutex<Option<Mark>>>,
    /// If other processes may record it or wait for it.
    shared: Option<Arc<Counters>>,
}

impl PartialEq for Event {
    fn eq(&self, other: &Event) -> bool {
        Arc::ptr_eq(&self.mark, &other.mark)
    }
}

#[derive(Clone)]
enum Mark {
    Queued { context: Context, ticket: Ticket, stamp: Stamp },
    Captured(Frontier),
}

impl Context {
    /// CUDA's legacy default stream. It and the blocking streams wait for each other's earlier work.
    pub fn default_stream(&self) -> Stream {
        Stream { context: self.clone(), id: DEFAULT_STREAM, blocking: true }
    }

    /// The calling thread's own blocking stream.
    pub fn thread_stream(&self) -> Stream {
        thread_local!(static ID: u64 = next_id());
        Stream { context: self.clone(), id: ID.with(|&id| id), blocking: true }
    }

    pub fn create_stream(&self, blocking: bool) -> Stream {
        Stream { context: self.clone(), id: next_id(), blocking }
    }
}

fn next_id() -> u64 {
    static IDS: AtomicU64 = AtomicU64::new(DEFAULT_STREAM + 1);
    IDS.fetch_add(1, Ordering::Relaxed)
}

impl Stream {
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A number that no other stream of the context has.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn is_blocking(&self) -> bool {
        self.blocking
    }

    /// Puts work at the end of the stream, or in the graph that it is capturing.
    pub fn submit(&self, work: Work) -> Result<()> {
        self.context.check()?;
        match self.try_capture(work)? {
            Some(work @ Work::Launch(_)) if self.context.device().0.config.blocking_launches => {
                self.submit_and_wait(work)
            }
            Some(work) => self.enqueue(work),
            None => Ok(()),
        }
    }

    pub(crate) fn submit_and_wait(&self, work: Work) -> Result<()> {
        self.context.check()?;
        self.forbid_capture()?;
        let ticket = self.context.0.queue.submit(&self.context, Submission { awaited: true, ..self.step(work) });
        self.context.0.queue.wait(&self.context, ticket);
        self.context.waited()
    }

    fn step(&self, work: Work) -> Submission {
        Submission { stream: self.id, blocking: self.blocking, work, after: None, stamp: None, awaited: false }
    }

    fn enqueue(&self, work: Work) -> Result<()> {
        let space = &self.context.device().0.space;
        let submit = |step| self.context.0.queue.submit(&self.context, step);
        match work {
            Work::Graph(schedule) => schedule.launch().try_for_each(|work| self.enqueue(work))?,
            Work::Child(_) | Work::Conditional(_) => self.enqueue(work.scheduled()?)?,
            Work::Allocate(ref buffer) => {
                space.with_info(buffer.address(), |info| info.set_in_use(true));
                submit(self.step(work));
            }
            Work::Free(address) => {
                let was_in_use = space.with_info(address, |info| info.set_in_use(false)) == Some(true);
                Status::InvalidValue.unless(was_in_use, "the memory has been freed already")?;
                submit(self.step(work));
            }
            Work::Wait(Event { shared: Some(counters), .. }) => {
                let record = counters.latest();
                submit(self.step(Work::Host(Arc::new(move |_| poll_until(|| counters.has_reached(record))))));
            }
            Work::Record(event) => {
                if let Some(counters) = event.shared.clone() {
                    let record = counters.record();
                    submit(self.step(Work::Host(Arc::new(move |_| counters.complete(record)))));
                }
                let stamp = Stamp::default();
                let ticket = submit(Submission { stamp: Some(stamp.clone()), ..self.step(Work::Nothing) });
                *event.mark.lock() = Some(Mark::Queued { context: self.context.clone(), ticket, stamp });
            }
            Work::Wait(event) => match event.queued()? {
                Some((context, ticket, _)) if context.id() == self.context.id() => {
                    submit(Submission { after: Some(ticket), ..self.step(Work::Nothing) });
                }
                Some((other, ticket, _)) => {
                    submit(self.step(Work::Host(Arc::new(move |_| other.0.queue.wait(&other, ticket)))));
                }
                None => {}
            },
            work => _ = submit(self.step(work)),
        }
        Ok(())
    }

    /// Marks the end of the stream in `event`. During a capture that only serves to join other streams.
    pub fn record(&self, event: &Event) -> Result<()> {
        match self.frontier()? {
            Some(frontier) => *event.mark.lock() = Some(Mark::Captured(frontier)),
            None => self.submit(Work::Record(event.clone()))?,
        }
        Ok(())
    }

    /// Makes later work wait for the event's latest record. If that was captured, this stream joins the capture.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let mark = event.mark.lock().clone();
        match mark {
            Some(Mark::Captured(frontier)) => self.join_capture(&frontier),
            Some(Mark::Queued { .. }) if self.capture_info().is_some() => Err(self.spoil_capture(
                Status::CaptureIsolation.because("a capturing stream cannot wait for work outside its capture"),
            )),
            Some(Mark::Queued { .. }) => self.submit(Work::Wait(event.clone())),
            None if event.shared.is_some() => self.submit(Work::Wait(event.clone())),
            None => self.context.check(),
        }
    }

    /// Waits for all work submitted so far.
    pub fn synchronize(&self) -> Result<()> {
        self.forbid_capture()?;
        let queue = &self.context.0.queue;
        queue.ends_of(self.id).into_iter().for_each(|ticket| queue.wait(&self.context, ticket));
        self.context.waited()
    }

    /// Whether all work submitted so far is done.
    pub fn is_done(&self) -> Result<bool> {
        self.forbid_capture()?;
        let queue = &self.context.0.queue;
        let done = queue.ends_of(self.id).into_iter().all(|ticket| queue.poll(&self.context, ticket));
        self.context.waited().map(|()| done)
    }
}

impl Event {
    /// An event that other processes can open.
    pub fn shared() -> Result<Event> {
        Ok(Event { shared: Some(Arc::new(Counters::new()?)), ..Event::default() })
    }

    pub fn export(&self) -> Result<Token> {
        self.shared
            .as_ref()
            .ok_or(Status::InvalidHandle.because("the event was not created for other processes"))?
            .token()
    }

    pub fn import(token: Token) -> Result<Event> {
        Ok(Event { shared: Some(Arc::new(Counters::open(token)?)), ..Event::default() })
    }

    /// Fails, and spoils that capture, if its latest record was captured.
    pub fn check_not_captured(&self) -> Result<()> {
        self.queued().map(drop)
    }

    fn queued(&self) -> Result<Option<(Context, Ticket, Stamp)>> {
        let mark = self.mark.lock().clone();
        match mark {
            Some(Mark::Queued { context, ticket, stamp }) => Ok(Some((context, ticket, stamp))),
            Some(Mark::Captured(frontier)) => Err(frontier.refuse_event()),
            None => Ok(None),
        }
    }

    /// Waits for the work before the latest record, if there is one.
    pub fn synchronize(&self) -> Result<()> {
        let shared = self.shared.as_ref().map(|counters| (counters, counters.latest()));
        if let Some((context, ticket, _)) = self.queued()? {
            context.0.queue.wait(&context, ticket);
            context.waited()?;
        }
        poll_until(|| shared.is_none_or(|(counters, record)| counters.has_reached(record)));
        Ok(())
    }

    /// Whether the work before the latest record, if there is one, is done.
    pub fn is_done(&self) -> Result<bool> {
        let elsewhere = || self.shared.as_ref().is_none_or(|counters| counters.has_reached(counters.latest()));
        let Some((context, ticket, _)) = self.queued()? else { return Ok(elsewhere()) };
        let done = context.0.queue.poll(&context, ticket) && elsewhere();
        context.waited().map(|()| done)
    }

    /// The host's wall time from `start` to this event, in seconds. It is negative if this one came first.
    pub fn seconds_since(&self, start: &Event) -> Result<f64> {
        let (start, end) = (start.time(), self.time());
        let (start, end) = (start?, end?);
        Ok(end.duration_since(start).as_secs_f64() - start.duration_since(end).as_secs_f64())
    }

    fn time(&self) -> Result<Instant> {
        let (.., stamp) = self.queued()?.ok_or(Status::InvalidHandle.because("the event was never recorded"))?;
        self.is_done()?;
        stamp.get().copied().ok_or(Status::NotReady.because("the event has not happened yet"))
    }
}
