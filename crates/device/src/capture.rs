//! Stream capture: work goes into a graph instead of running.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use crate::queue::DEFAULT_STREAM;
use crate::{Context, Error, Graph, Node, Result, Status, Stream, Work};

/// The capturing streams of a context, by id.
pub(crate) type Captures = FxHashMap<u64, Member>;

pub(crate) struct Member {
    frontier: Frontier,
    blocking: bool,
}

/// One capture, which starts and ends in its origin and may take in other streams.
struct Session {
    graph: Graph,
    context: u64,
    origin: u64,
    spoilt: AtomicBool,
    ended: AtomicBool,
}

/// The nodes that a capturing stream's next work depends on.
#[derive(Clone)]
pub(crate) struct Frontier {
    session: Arc<Session>,
    nodes: Vec<Node>,
}

/// The state of a capturing stream.
pub struct CaptureInfo {
    pub graph: Graph,
    /// The nodes that the stream's next work will depend on.
    pub dependencies: Vec<Node>,
    /// False once something was done that a capture does not allow.
    pub valid: bool,
}

impl Frontier {
    fn check(&self) -> Result<()> {
        Status::CaptureInvalidated.unless(!self.session.spoilt.load(Relaxed), "an earlier error spoilt the capture")
    }

    /// The error for using an event that was recorded here as if it had been recorded for real.
    pub fn refuse_event(&self) -> Error {
        self.session.spoilt.store(true, Relaxed);
        let status = if self.session.ended.load(Relaxed) { Status::InvalidValue } else { Status::CapturedEvent };
        status.because("the event was last recorded in a capture")
    }

    fn extend(&mut self, nodes: &[Node]) {
        self.nodes.extend(nodes);
        self.nodes.sort_unstable();
        self.nodes.dedup();
    }
}

impl Context {
    /// Whether a stream that is ordered with the default stream is capturing, which makes that one unusable.
    pub fn has_blocking_capture(&self) -> bool {
        self.0.captures.lock().values().any(|member| member.blocking)
    }

    /// Fails, and spoils their captures, if any of the streams with a `chosen` id is capturing.
    pub fn forbid_during_capture(&self, chosen: impl Fn(u64) -> bool) -> Result<()> {
        let spoilt = spoil(&self.0.captures.lock(), |stream, _| chosen(stream));
        Status::CaptureUnsupported.unless(!spoilt, "this call is not allowed while a stream is capturing")
    }
}

fn spoil(captures: &Captures, chosen: impl Fn(u64, &Member) -> bool) -> bool {
    let mut members = captures.iter().filter(|&(&stream, member)| chosen(stream, member)).peekable();
    let any = members.peek().is_some();
    members.for_each(|(_, member)| member.frontier.session.spoilt.store(true, Relaxed));
    any
}

impl Stream {
    /// Sends later work to `graph`, where it will depend on the nodes in `after`.
    pub fn begin_capture(&self, graph: &Graph, after: &[Node]) -> Result<()> {
        self.context().check()?;
        Status::CaptureUnsupported.unless(self.id() != DEFAULT_STREAM, "the default stream cannot be captured")?;
        let mut captures = self.context().0.captures.lock();
        Status::IllegalState.unless(!captures.contains_key(&self.id()), "the stream is already capturing")?;
        let session = Arc::new(Session {
            graph: graph.clone(),
            context: self.context().id(),
            origin: self.id(),
            spoilt: false.into(),
            ended: false.into(),
        });
        let frontier = Frontier { session, nodes: after.into() };
        captures.insert(self.id(), Member { frontier, blocking: self.is_blocking() });
        Ok(())
    }

    /// Ends the capture that began in this stream, in all the streams that joined it.
    pub fn end_capture(&self) -> Result<Graph> {
        let mut captures = self.context().0.captures.lock();
        let own = captures.get(&self.id()).ok_or(Status::IllegalState.because("the stream is not capturing"))?;
        let own = own.frontier.clone();
        if own.session.origin != self.id() {
            own.session.spoilt.store(true, Relaxed);
            return Err(Status::CaptureUnmatched.because("the capture began in another stream"));
        }
        own.session.ended.store(true, Relaxed);
        let members = captures.extract_if(|_, member| Arc::ptr_eq(&member.frontier.session, &own.session));
        let ends: Vec<Node> = members.flat_map(|(_, member)| member.frontier.nodes).collect();
        own.check()?;
        let joined = own.session.graph.reachable_from(&own.nodes);
        let all_joined = ends.iter().all(|node| joined.contains(node));
        Status::CaptureUnjoined.unless(all_joined, "a stream that joined the capture was not joined back")?;
        Ok(own.session.graph.clone())
    }

    pub fn capture_info(&self) -> Option<CaptureInfo> {
        let Frontier { session, nodes } = self.context().0.captures.lock().get(&self.id())?.frontier.clone();
        Some(CaptureInfo { graph: session.graph.clone(), dependencies: nodes, valid: !session.spoilt.load(Relaxed) })
    }

    /// Adds to the nodes that the next captured work depends on, or replaces them.
    pub fn set_capture_dependencies(&self, nodes: &[Node], replace: bool) -> Result<()> {
        let mut captures = self.context().0.captures.lock();
        let member = captures.get_mut(&self.id()).ok_or(Status::IllegalState.because("the stream is not capturing"))?;
        member.frontier.nodes.retain(|_| !replace);
        member.frontier.extend(nodes);
        Ok(())
    }

    /// Takes the work if the stream is capturing, and else gives it back.
    pub(crate) fn try_capture(&self, work: Work) -> Result<Option<Work>> {
        let mut captures = self.context().0.captures.lock();
        self.check_implicit_order(&captures)?;
        let Some(Member { frontier, .. }) = captures.get_mut(&self.id()) else { return Ok(Some(work)) };
        frontier.check()?;
        frontier.nodes = vec![frontier.session.graph.add(work, &frontier.nodes)?];
        Ok(None)
    }

    pub(crate) fn frontier(&self) -> Result<Option<Frontier>> {
        let frontier = self.context().0.captures.lock().get(&self.id()).map(|member| member.frontier.clone());
        frontier.map(|frontier| frontier.check().map(|()| frontier)).transpose()
    }

    pub(crate) fn join_capture(&self, other: &Frontier) -> Result<()> {
        if other.session.context != self.context().id() {
            return Err(Error::unsupported("a capture that spans contexts or devices"));
        }
        let mut captures = self.context().0.captures.lock();
        let is_open = !other.session.ended.load(Relaxed);
        Status::InvalidValue.unless(is_open, "the event was recorded in a capture that has ended")?;
        Status::CaptureImplicit.unless(self.id() != DEFAULT_STREAM, "the default stream cannot join a capture")?;
        let joining = || Member { frontier: other.clone(), blocking: self.is_blocking() };
        let own = &mut captures.entry(self.id()).or_insert_with(joining).frontier;
        if !Arc::ptr_eq(&own.session, &other.session) {
            own.session.spoilt.store(true, Relaxed);
            return Err(Status::CaptureMerge.because("the event belongs to another capture"));
        }
        own.extend(&other.nodes);
        own.check()
    }

    /// For the calls that need the stream's work to run.
    pub(crate) fn forbid_capture(&self) -> Result<()> {
        self.check_implicit_order(&self.context().0.captures.lock())?;
        self.context().forbid_during_capture(|stream| stream == self.id())
    }

    /// Spoils the stream's capture, if there is one, and gives the error back.
    pub fn spoil_capture(&self, error: Error) -> Error {
        spoil(&self.context().0.captures.lock(), |stream, _| stream == self.id());
        error
    }

    fn check_implicit_order(&self, captures: &Captures) -> Result<()> {
        let depends = self.id() == DEFAULT_STREAM && spoil(captures, |_, member| member.blocking);
        Status::CaptureImplicit.unless(!depends, "the default stream cannot be used while a blocking stream captures")
    }
}
