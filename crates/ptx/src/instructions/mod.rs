//! Lowers each PTX instruction to IR. A lowering takes the modifiers that it knows, then reads its operands in order.

mod atomic;
mod bits;
mod cluster;
mod compare;
mod control;
mod convert;
mod copies;
mod float;
mod image;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod moves;
mod stack;
mod tensor_map;
mod video;
mod warp;
mod wmma;

use ir::{Approx, Op, Value};

use crate::body::Lowering;
use crate::error::{Result, fail};

type Lower = fn(&mut Lowering) -> Result<()>;

/// How a guard such as `@p` is honoured.
enum Guarded {
    /// It only computes: its destinations take a select.
    BySelect(Lower),
    /// It is branched around.
    ByBranch(Lower),
}

fn find(opcode: &str) -> Option<Guarded> {
    let computes: Lower = match opcode.as_bytes() {
        b"mov" => moves::mov,
        b"add" => |l| if l.is_float() { float::add(l, false) } else { integer::add(l, false) },
        b"sub" => |l| if l.is_float() { float::add(l, true) } else { integer::add(l, true) },
        b"mul" => |l| if l.is_float() { float::mul(l) } else { integer::mul(l) },
        b"mad" => |l| if l.is_float() { float::fma(l) } else { integer::mad(l) },
        b"div" => |l| if l.is_float() { float::div(l) } else { integer::divide(l, false) },
        b"abs" => |l| if l.is_float() { float::sign(l, Op::FAbs) } else { integer::abs(l) },
        b"neg" => |l| if l.is_float() { float::sign(l, Op::FNeg) } else { integer::neg(l) },
        b"min" => |l| if l.is_float() { float::extreme(l, false) } else { integer::extreme(l, false) },
        b"max" => |l| if l.is_float() { float::extreme(l, true) } else { integer::extreme(l, true) },
        b"rem" => |l| integer::divide(l, true),
        b"addc" => |l| integer::add_carrying(l, false, true),
        b"subc" => |l| integer::add_carrying(l, true, true),
        b"madc" => |l| integer::mad_carrying(l, true),
        b"mul24" => |l| integer::mul24(l, false),
        b"mad24" => |l| integer::mul24(l, true),
        b"sad" => integer::sad,
        b"dp4a" => |l| integer::dot(l, false),
        b"dp2a" => |l| integer::dot(l, true),
        b"and" => |l| bits::logic(l, Op::And),
        b"or" => |l| bits::logic(l, Op::Or),
        b"xor" => |l| bits::logic(l, Op::Xor),
        b"not" => bits::not,
        b"cnot" => bits::cnot,
        b"lop3" => bits::lop3,
        b"shl" => bits::shl,
        b"shr" => bits::shr,
        b"shf" => bits::shf,
        b"prmt" => bits::prmt,
        b"popc" => bits::popc,
        b"clz" => bits::clz,
        b"bfind" => bits::bfind,
        b"fns" => bits::fns,
        b"brev" => bits::brev,
        b"bfe" => bits::bfe,
        b"bfi" => bits::bfi,
        b"bmsk" => bits::bmsk,
        b"szext" => bits::szext,
        b"fma" => float::fma,
        b"rcp" => |l| float::root(l, Approx::Rcp, Op::FRcp),
        b"sqrt" => |l| float::root(l, Approx::Sqrt, Op::FSqrt),
        b"rsqrt" => |l| float::approximate(l, Approx::Rsq),
        b"sin" => |l| float::approximate(l, Approx::Sin),
        b"cos" => |l| float::approximate(l, Approx::Cos),
        b"lg2" => |l| float::approximate(l, Approx::Lg2),
        b"ex2" => |l| float::approximate(l, Approx::Ex2),
        b"tanh" => |l| float::approximate(l, Approx::Tanh),
        b"copysign" => float::copysign,
        b"testp" => float::testp,
        b"setp" => compare::setp,
        b"set" => compare::set,
        b"selp" => compare::selp,
        b"slct" => compare::slct,
        b"cvt" => convert::cvt,
        b"cvta" => moves::cvta,
        b"isspacep" => moves::isspacep,
        b"mapa" => cluster::mapa,
        b"getctarank" => cluster::getctarank,
        b"alloca" => stack::alloca,
        b"stacksave" => stack::stacksave,
        b"stackrestore" => stack::stackrestore,
        b"createpolicy" => memory::createpolicy,
        b"prefetch" | b"prefetchu" | b"applypriority" | b"discard" => memory::cache_hint,
        b"vadd" | b"vsub" | b"vabsdiff" | b"vmin" | b"vmax" | b"vshl" | b"vshr" | b"vset" => video::scalar,
        b"vmad" => video::mad,
        b"vadd2" | b"vsub2" | b"vavrg2" | b"vabsdiff2" | b"vmin2" | b"vmax2" | b"vset2" => |l| video::packed(l, 2),
        b"vadd4" | b"vsub4" | b"vavrg4" | b"vabsdiff4" | b"vmin4" | b"vmax4" | b"vset4" => |l| video::packed(l, 4),
        _ => return find_acting(opcode).map(Guarded::ByBranch),
    };
    Some(Guarded::BySelect(computes))
}

fn find_acting(opcode: &str) -> Option<Lower> {
    Some(match opcode.as_bytes() {
        b"ld" | b"ldu" => memory::load,
        b"st" => |l| if l.mnemonic.flag("async") { copies::remote_store(l, false) } else { memory::store(l) },
        b"atom" => |l| atomic::atom(l, true),
        b"red" => |l| if l.mnemonic.flag("async") { copies::remote_store(l, true) } else { atomic::atom(l, false) },
        b"membar" => atomic::membar,
        b"fence" => atomic::fence,
        b"bar" => |l| warp::barrier(l, true),
        b"barrier" => |l| warp::barrier(l, false),
        b"shfl" => warp::shfl,
        b"vote" => warp::vote,
        b"match" => warp::match_values,
        b"redux" => warp::redux,
        b"activemask" => warp::activemask,
        b"elect" => warp::elect,
        b"nanosleep" => warp::nanosleep,
        b"mma" => matrix::mma,
        b"wmma" => wmma::wmma,
        b"wgmma" => matrix::wgmma,
        b"ldmatrix" => matrix::ldmatrix,
        b"stmatrix" => matrix::stmatrix,
        b"movmatrix" => matrix::movmatrix,
        b"cp" => copies::cp,
        b"mbarrier" => mbarrier::mbarrier,
        b"griddepcontrol" => cluster::griddepcontrol,
        b"setmaxnreg" => cluster::setmaxnreg,
        b"tex" => image::tex,
        b"tld4" => image::tld4,
        b"txq" | b"suq" => image::query,
        b"suld" => image::suld,
        b"sust" => image::sust,
        b"sured" => image::sured,
        b"tensormap" => tensor_map::tensormap,
        b"pmevent" => control::pmevent,
        b"call" => control::call,
        b"brx" => control::brx,
        b"ret" => control::ret,
        b"exit" => |l| control::stop(l, ir::Terminator::Exit),
        b"trap" | b"brkpt" => |l| control::stop(l, ir::Terminator::Trap),
        _ => return None,
    })
}

impl<'a> Lowering<'a, '_> {
    /// Lowers the instruction whose opcode has just been read, up to its semicolon.
    pub fn instruction(&mut self, opcode: &'a str, at: usize, guard: Option<Value>) -> Result<()> {
        self.mnemonic.read(opcode, at, &mut self.cursor);
        match (find(opcode), guard) {
            (Some(Guarded::BySelect(lower) | Guarded::ByBranch(lower)), None) => lower(self)?,
            (Some(Guarded::BySelect(lower)), Some(_)) => {
                self.guard = guard;
                lower(self)?;
                self.guard = None;
            }
            (Some(Guarded::ByBranch(lower)), Some(guard)) => self.only_if(guard, lower)?,
            (None, _) if opcode == "bra" => control::bra(self, guard)?,
            (None, _) => fail!(at, "the instruction `{opcode}` is unknown or not supported"),
        }
        if self.mnemonic.operands == 0 {
            self.mnemonic.finish()?;
        }
        if self.has_operand() {
            fail!(self.cursor.offset, "too many operands for `{opcode}`");
        }
        self.cursor.expect(b';')
    }

    /// Runs what `lower` builds only where the condition holds.
    fn only_if(&mut self, condition: Value, lower: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (before, location) = (self.b.block, self.b.location);
        let inside = self.start_block();
        lower(self)?;
        let after = self.b.function.add_block();
        self.b.jump(after, &[]);
        ir::Builder { function: self.b.function, block: before, location }.branch(condition, inside, after);
        self.b.block = after;
        Ok(())
    }

    /// Goes on in a new block, to which nothing leads yet.
    fn start_block(&mut self) -> ir::Block {
        self.b.block = self.b.function.add_block();
        self.b.block
    }

    /// Appends an op that has no result.
    fn act(&mut self, op: Op, operands: &[Value]) -> Result<()> {
        self.b.inst(op, operands, &[]);
        Ok(())
    }

    fn is_float(&self) -> bool {
        self.mnemonic.peek_type().is_some_and(|ty| ty.is_float())
    }

    /// Reads `d, a, ...`, all of one type, and applies the op.
    #[inline]
    fn simple<const N: usize>(&mut self, op: Op, ty: crate::types::Ty) -> Result<()> {
        let destination = self.destination(ty)?;
        let sources = self.sources::<N>(ty)?;
        let value = self.b.typed(op, &sources, ty.holder());
        self.write(destination, value)
    }
}
