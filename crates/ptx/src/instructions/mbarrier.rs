//! `mbarrier`: barriers in shared memory that count arrivals and bytes.

use ir::{Arrival, AsyncOp, Op, Ordering, Scope, Space, Type};

use super::atomic::ORDERINGS;
use super::matrix::shared_address;
use super::memory::{SCOPES, take_space};
use crate::body::Lowering;
use crate::error::Result;
use crate::types::Ty;

#[derive(Clone, Copy)]
enum Action {
    Init,
    Invalidate,
    Arrive { leave: bool },
    Count(Arrival),
    Test { wait: bool },
    PendingCount,
}

pub(super) fn mbarrier(l: &mut Lowering) -> Result<()> {
    let action = l.mnemonic.required(&[
        ("init", Action::Init),
        ("inval", Action::Invalidate),
        ("arrive", Action::Arrive { leave: false }),
        ("arrive_drop", Action::Arrive { leave: true }),
        ("expect_tx", Action::Count(Arrival::Expect)),
        ("complete_tx", Action::Count(Arrival::Complete)),
        ("test_wait", Action::Test { wait: false }),
        ("try_wait", Action::Test { wait: true }),
        ("pending_count", Action::PendingCount),
    ])?;
    l.mnemonic.ty_in(&[Ty::B64])?;
    let space = if l.mnemonic.flag("shared::cluster") { Space::Shared } else { take_space(l) };
    let (ordering, scope) =
        (l.mnemonic.choice(&ORDERINGS[..3]), l.mnemonic.choice(&SCOPES[..2]).unwrap_or(Scope::Block));
    match action {
        Action::Init => {
            let operands = [shared_address(l, space)?, l.source(Ty::U32)?];
            l.act(Op::Async(AsyncOp::Init), &operands)
        }
        Action::Invalidate => {
            shared_address(l, space).and_then(|barrier| l.act(Op::Async(AsyncOp::Invalidate), &[barrier]))
        }
        Action::Count(arrival) => {
            let operands = [shared_address(l, space)?, l.source(Ty::U32)?];
            l.act(Op::Async(AsyncOp::Arrive { arrival, leave: false, ordering: Ordering::Relaxed, scope }), &operands)
        }
        Action::Arrive { leave } => {
            let kinds = [("expect_tx", Arrival::ExpectAndArrive), ("noComplete", Arrival::CountIncomplete)];
            let arrival = l.mnemonic.choice(&kinds).unwrap_or(Arrival::Count);
            let op =
                Op::Async(AsyncOp::Arrive { arrival, leave, ordering: ordering.unwrap_or(Ordering::Release), scope });
            let (destination, barrier) = (l.destination(Ty::B64)?, shared_address(l, space)?);
            let operand = if arrival != Arrival::Count || l.has_operand() { l.source(Ty::U32)? } else { l.b.b32(1) };
            if destination.is_sink() {
                return l.act(op, &[barrier, operand]);
            }
            let state = l.b.typed(op, &[barrier, operand], Type::B64);
            l.write(destination, state)
        }
        Action::Test { wait } => {
            let by_parity = l.mnemonic.flag("parity");
            let (destination, barrier) = (l.destination(Ty::Pred)?, shared_address(l, space)?);
            let given = l.source(if by_parity { Ty::U32 } else { Ty::B64 })?;
            let phase = if by_parity { l.b.shl(given, 31) } else { l.b.high(given) };
            // How long to pause is a hint.
            if wait && l.has_operand() {
                l.source(Ty::U32)?;
            }
            let op = AsyncOp::Test { wait, ordering: ordering.unwrap_or(Ordering::Acquire), scope };
            let ended = l.b.typed(Op::Async(op), &[barrier, phase], Type::Pred);
            l.write(destination, ended)
        }
        Action::PendingCount => {
            let (destination, state) = (l.destination(Ty::U32)?, l.source(Ty::B64)?);
            let count = l.b.typed(Op::Async(AsyncOp::PendingCount), &[state], Type::B32);
            l.write(destination, count)
        }
    }
}
