//! The things that a stream or a graph node can do.

use std::cell::Cell;
use std::sync::Arc;

use crate::{Buffer, Conditional, Context, Event, Fill, Graph, Launch, Result, Schedule, Signal, Transfer};

/// One step of a stream, or one node of a graph.
#[derive(Clone)]
pub enum Work {
    Nothing,
    Launch(Launch),
    Copy(Transfer),
    Fill(Fill),
    /// A function of the program. It runs even after a fault, and is told of it.
    Host(Arc<dyn Fn(Result<()>) + Send + Sync>),
    /// A C function of the program, and its argument. It does not run after a fault.
    Call(extern "C" fn(usize), usize),
    Signals(Arc<[Signal]>),
    /// Gives memory to the context, until it is freed.
    Allocate(Arc<Buffer>),
    Free(u64),
    Record(Event),
    /// Waits for the event's latest record, as it is when this is submitted.
    Wait(Event),
    Graph(Schedule),
    Branch(Conditional<Schedule>),
    /// What `Graph` is in a graph that can still be edited.
    Child(Graph),
    /// What `Branch` is in a graph that can still be edited.
    Conditional(Conditional<Graph>),
}

thread_local!(static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) });

/// Whether a stream is running a host function on this thread. If that waited for the stream, it would never end.
pub fn is_in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

fn as_host_function(function: impl FnOnce()) {
    let outer = IN_HOST_FUNCTION.replace(true);
    function();
    IN_HOST_FUNCTION.set(outer);
}

impl Work {
    /// Does the work, once all that it depends on is done.
    pub(crate) fn perform(&self, context: &Context, stream: u64) -> Result<()> {
        let device = context.device();
        let act = || {
            device.0.model.iter().for_each(|model| model.account_for(self, device.profile()));
            self.act(context, stream)
        };
        match &device.0.config.profiler {
            Some(profiler) => profiler.perform(context, stream, self, act),
            None => act(),
        }
    }

    fn act(&self, context: &Context, stream: u64) -> Result<()> {
        let owners = &context.device().0.owners;
        match (self, context.check()) {
            (Work::Host(function), status) => {
                context.0.services.flush(context);
                as_host_function(|| function(status));
            }
            (_, Err(_)) => {}
            (Work::Launch(launch), _) => launch.perform(context, stream)?,
            (Work::Copy(transfer), _) => transfer.perform(context.device()),
            (Work::Fill(fill), _) => fill.perform(context.device()),
            (&Work::Call(function, argument), _) => {
                context.0.services.flush(context);
                as_host_function(|| function(argument));
            }
            (Work::Signals(signals), _) => signals.iter().try_for_each(|signal| signal.perform(context))?,
            (Work::Graph(schedule), _) => schedule.steps().try_for_each(|work| work.perform(context, stream))?,
            (Work::Branch(branch), _) => branch.perform(context, stream)?,
            (Work::Allocate(buffer), _) => _ = owners.adopt(context, buffer.clone()),
            (&Work::Free(address), _) => owners.release(address)?,
            // These became dependencies and other work when they were submitted.
            (Work::Nothing | Work::Record(_) | Work::Wait(_) | Work::Child(_) | Work::Conditional(_), _) => {}
        }
        Ok(())
    }
}
