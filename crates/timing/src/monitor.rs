//! Checks that no instruction issues over a pending write on its lanes.
//!
//! It shares nothing with the dependence policies, and reads no control code. It is told what the pipes and the memory
//! system do, and takes from the instruction set only where a pipe forwards a result or keeps order.

use sass::{Access, Pipe, RegisterFile};

use crate::dependencies::Times;
use crate::{Code, Cycle, UNKNOWN};

/// The slot of a matrix product's accumulator.
const ACCUMULATOR: u8 = 3;

#[derive(Clone, Copy)]
struct Pending {
    index: u32,
    lanes: u32,
    times: Times,
}

pub(crate) struct Monitor {
    /// For each warp, the instructions whose results may not have arrived.
    warps: Vec<Vec<Pending>>,
}

impl Monitor {
    pub fn new(warps: usize) -> Self {
        Monitor { warps: vec![Vec::new(); warps] }
    }

    /// An instruction issues on the `lanes` whose guard holds, out of those of its `path`.
    pub fn issue(
        &mut self,
        code: &Code<'_>,
        (warp, index): (usize, u32),
        (path, lanes): (u32, u32),
        times: Times,
    ) -> Result<(), String> {
        let (pending, now, own) = (&mut self.warps[warp], times.issued, code.details(index));
        pending.retain(|earlier| earlier.times.written > now);
        let touched = own.reads.iter().map(|&read| (read, false)).chain(own.writes.iter().map(|&write| (write, true)));
        for (register, writes) in touched {
            let lanes = if register.slot == Access::GUARD { path } else { lanes };
            let is_shared = matches!(register.file, RegisterFile::UniformGpr | RegisterFile::UniformPredicate);
            for earlier in pending.iter().filter(|earlier| earlier.lanes & lanes != 0 || is_shared && lanes != 0) {
                let mut results = code.details(earlier.index).writes.iter();
                let Some(&result) = results.find(|result| result.index() == register.index()) else { continue };
                if now < safe_from(code, earlier, result, index, register, writes) {
                    let (verb, writer) = (if writes { "writes" } else { "reads" }, code.describe(earlier.index));
                    let (own, lanes, age) = (code.describe(index), earlier.lanes, now - earlier.times.issued);
                    return Err(format!(
                        "{own} {verb} {register} while its write by {writer} on lanes {lanes:#010x}, \
                         which issued {age} cycles before, is pending"
                    ));
                }
            }
        }
        if lanes != 0 && !own.writes.is_empty() {
            pending.push(Pending { index, lanes, times });
        }
        Ok(())
    }

    /// The time of an instruction's results has become known.
    pub fn resolve(&mut self, warp: usize, index: u32, times: Times) {
        let is_it = |pending: &&mut Pending| {
            (pending.index, pending.times.issued, pending.times.written) == (index, times.issued, UNKNOWN)
        };
        if let Some(pending) = self.warps[warp].iter_mut().find(is_it) {
            pending.times = times;
        }
    }
}

/// The first cycle in which instruction `index` may read or write a `register` that is a `result` of an earlier one.
fn safe_from(code: &Code<'_>, earlier: &Pending, result: Access, index: u32, register: Access, writes: bool) -> Cycle {
    let (first, second, times) = (code.details(earlier.index).timing, code.details(index).timing, earlier.times);
    let accumulates = first.pipe == Pipe::Tensor && second.pipe == Pipe::Tensor && register.slot == ACCUMULATOR;
    if first.writes_late {
        let in_order = first.queue == second.queue && first.queue.is_some_and(sass::Queue::returns_in_order);
        return match () {
            () if in_order && (writes || accumulates) => 0,
            () if first.writes_while_reading(result) => times.read.min(times.written),
            () => times.written,
        };
    }
    if code.decoded[earlier.index as usize].is_asynchronous {
        return if code.decoded[index as usize].is_asynchronous && (writes || accumulates) { 0 } else { times.written };
    }
    let distance = match writes {
        true => first.write_after_write(result, second, register),
        false => first.read_after_write(result, second, register),
    };
    times.written.min(times.issued + Cycle::from(distance))
}
