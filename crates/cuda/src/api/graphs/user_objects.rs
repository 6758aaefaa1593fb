//! User objects: the program's own resources, destroyed when neither it nor any graph refers to them.

use std::any::Any;
use std::sync::{Arc, Weak};

use device::{Result, Status};

use super::entry;
use crate::abi::Out;
use crate::api::streams::HostFunction;
use crate::api::{check_flags, unknown};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{Handle, Table, new_handle};

type Shared = Arc<dyn Any + Send + Sync>;

static OBJECTS: Table<Entry> = Table::new(Status::InvalidValue);

/// It stays while only graphs hold the object, because the program may still name it.
#[derive(Clone)]
struct Entry {
    object: Weak<dyn Any + Send + Sync>,
    /// The program's references, and what keeps the object alive for them.
    count: u64,
    held: Option<Shared>,
}

struct Object {
    handle: Handle,
    destroy: extern "C" fn(usize),
    data: usize,
}

impl Drop for Object {
    /// The destructor may take locks of the program that the thread which lets go last is holding.
    fn drop(&mut self) {
        let Object { handle, destroy, data } = *self;
        let finish = move || {
            drop(OBJECTS.remove(handle));
            destroy(data);
        };
        if std::thread::Builder::new().name("warpsmith-destroy".into()).spawn(finish).is_err() {
            finish();
        }
    }
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaUserObjectCreate cuUserObjectCreate", create);
    registry.add("cudaUserObjectRetain cuUserObjectRetain", |_: Call, handle, n| count(handle, checked(n)?.into()));
    registry
        .add("cudaUserObjectRelease cuUserObjectRelease", |_: Call, handle, n| count(handle, -i64::from(checked(n)?)));
    registry.add("cudaGraphRetainUserObject cuGraphRetainUserObject", retain_in_graph);
    registry.add("cudaGraphReleaseUserObject cuGraphReleaseUserObject", |_: Call, graph, handle, n| {
        entry(graph)?.graph.release(&object(handle)?, checked(n)?.into())
    });
}

fn checked(count: u32) -> Result<u32> {
    Status::InvalidValue.unless(count as i32 > 0, "a number of references is positive").map(|()| count)
}

fn object(handle: Handle) -> Result<Shared> {
    OBJECTS.get(handle)?.object.upgrade().map_or(unknown("the object is being destroyed"), Ok)
}

fn create(_: Call, out: Out<Handle>, data: usize, destroy: HostFunction, count: u32, flags: u32) -> Result<()> {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    let Some(destroy) = destroy.filter(|_| flags == NO_DESTRUCTOR_SYNC) else {
        return unknown("the destructor or the flags are wrong");
    };
    out.create(|| {
        let (count, handle) = (checked(count)?.into(), new_handle());
        let object: Shared = Arc::new(Object { handle, destroy, data });
        OBJECTS.insert(handle, Entry { object: Arc::downgrade(&object), count, held: Some(object) });
        Ok(handle)
    })
}

/// Changes how many references the program holds.
fn count(handle: Handle, change: i64) -> Result<()> {
    // This outlives the table's lock, which the object's end takes.
    let object = object(handle)?;
    OBJECTS.change(handle, |entry| {
        entry.count =
            entry.count.checked_add_signed(change).map_or(unknown("the program holds fewer references"), Ok)?;
        entry.held = (entry.count > 0).then(|| object.clone());
        Ok(())
    })?
}

fn retain_in_graph(_: Call, graph: Handle, handle: Handle, references: u32, flags: u32) -> Result<()> {
    const MOVE: u32 = 1;
    let (entry, object, references) = (entry(graph)?, object(handle)?, checked(references)?);
    check_flags(flags, MOVE)?;
    if flags == MOVE {
        count(handle, -i64::from(references))?;
    }
    entry.graph.retain(object, references.into());
    Ok(())
}
