//! Turns copies that must seem to happen at once into a sequence of moves.

use ir::Location;

use super::Allocator;
use crate::machine::{InstId, Kind, Place, Ref, RegisterSet, Traits};

impl<O> Allocator<'_, O> {
    pub(super) fn add_move(&mut self, to: Place, from: Place, location: Location) -> InstId {
        let stash = |place| if let Place::Stash(reg) = place { Some(Ref::new(reg, Ref::IMPLIED)) } else { None };
        let kind = Kind::Move { class: self.file.class, to, from };
        self.function.add_inst(kind, Traits::flags(0), location, stash(to).as_slice(), stash(from).as_slice())
    }

    /// Fills registers, and leaves `copies` empty.
    pub(super) fn copy_at_once(&mut self, copies: &mut Vec<(u8, Place)>, location: Location, out: &mut Vec<InstId>) {
        copies.retain(|&(to, from)| from != Place::Register(to));
        while !copies.is_empty() {
            let read: RegisterSet = copies.iter().filter_map(|&(_, from)| register_in(from)).collect();
            let count = copies.len();
            copies.retain(|&(to, from)| {
                if !read.contains(to) {
                    out.push(self.add_move(Place::Register(to), from, location));
                }
                read.contains(to)
            });
            if copies.len() == count {
                // Each register left is both written and read once, so these are cycles.
                let (a, from) = copies.swap_remove(0);
                let b = register_in(from).expect("a cycle has only registers");
                let swap = Kind::Swap { class: self.file.class, a, b };
                out.push(self.function.add_inst(swap, Traits::flags(0), location, &[], &[]));
                copies.iter_mut().filter(|copy| copy.1 == Place::Register(a)).for_each(|copy| copy.1 = from);
                copies.retain(|&(to, from)| from != Place::Register(to));
            }
        }
    }

    /// Fills slots on an edge, without disturbing what `copies` will read afterwards.
    pub(super) fn store_at_once(
        &mut self,
        stores: &mut [(Place, Place)],
        copies: &mut [(u8, Place)],
        location: Location,
        out: &mut Vec<InstId>,
    ) {
        let written: rustc_hash::FxHashSet<Place> = stores.iter().map(|store| store.0).collect();
        let mut sources: Vec<&mut Place> =
            stores.iter_mut().map(|store| &mut store.1).chain(copies.iter_mut().map(|copy| &mut copy.1)).collect();
        let read: RegisterSet = sources.iter().filter_map(|from| register_in(**from)).collect();
        let mut steps = Vec::new();
        for from in sources.iter_mut().filter(|from| written.contains(from)) {
            let aside = self.spills.passing_slot(1 + steps.len());
            steps.push((aside, std::mem::replace(*from, aside)));
        }
        steps.extend_from_slice(stores);

        // Nothing goes from memory to memory directly. With no register free, one is lent for the while.
        let free = ((self.used & self.present) - read).first();
        let scratch = Place::Register(free.or(self.used.first()).expect("some register is in use"));
        let (direct, indirect): (Vec<_>, Vec<_>) = steps.iter().partition(|step| register_in(step.1).is_some());
        let lent = (free.is_none() && !indirect.is_empty()).then(|| self.spills.passing_slot(0));
        out.extend(lent.map(|slot| self.add_move(slot, scratch, location)));
        for (to, from) in indirect {
            out.push(self.add_move(scratch, from, location));
            out.push(self.add_move(to, scratch, location));
        }
        out.extend(lent.map(|slot| self.add_move(scratch, slot, location)));
        for (to, from) in direct {
            out.push(self.add_move(to, from, location));
        }
    }
}

fn register_in(place: Place) -> Option<u8> {
    if let Place::Register(register) = place { Some(register) } else { None }
}
