//! Writes a graph in the DOT language.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use device::{Graph, Result, Status, Work};

use super::{entry, nested};
use crate::abi::Text;
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::Handle;

pub fn register(registry: &mut Registry) {
    registry.add("cudaGraphDebugDotPrint cuGraphDebugDotPrint", write_file);
}

/// The flags that follow only ask for more detail.
fn write_file(_: Call, graph: Handle, path: Text) -> Result<()> {
    let (graph, path) = (&entry(graph)?.graph, OsStr::from_bytes(path.c_str()?.to_bytes()));
    let mut text = String::from("digraph dot {\n");
    draw(graph, &mut text);
    let written = std::fs::write(path, text + "}\n");
    written.map_err(|error| Status::OperatingSystem.because(format!("cannot write {}: {error}", path.display())))
}

fn draw(graph: &Graph, text: &mut String) {
    _ = writeln!(text, "subgraph cluster_{0} {{\nlabel=\"graph_{0}\"", graph.id());
    for (node, work) in graph.nodes().into_iter().filter_map(|node| Some((node, graph.work(node).ok()?))) {
        _ = writeln!(text, "node_{} [label={:?}]", node.0, label(&work));
        nested(&work).iter().for_each(|inner| draw(inner, text));
    }
    graph.edges().into_iter().for_each(|(from, to)| _ = writeln!(text, "node_{} -> node_{}", from.0, to.0));
    *text += "}\n";
}

fn label(work: &Work) -> String {
    let kind = match work {
        Work::Launch(launch) => return launch.kernel().function().name.clone(),
        Work::Copy(_) => "MEMCPY",
        Work::Fill(_) => "MEMSET",
        Work::Host(_) | Work::Call(..) => "HOST",
        Work::Graph(_) | Work::Child(_) => "GRAPH",
        Work::Nothing => "EMPTY",
        Work::Wait(_) => "EVENT_WAIT",
        Work::Record(_) => "EVENT_RECORD",
        Work::Allocate(_) => "MEM_ALLOC",
        Work::Free(_) => "MEM_FREE",
        Work::Signals(_) => "BATCH_MEM_OP",
        Work::Conditional(_) | Work::Branch(_) => "CONDITIONAL",
    };
    nested(work).iter().fold(kind.into(), |label, graph| format!("{label} graph_{}", graph.id()))
}
