//! The PTX instructions that have no host reference. A GPU's recorded answer is the reference, and so is ptxas's code.

mod asynchronous;
mod matrices;
mod scalars;

use std::ops::RangeInclusive;

use crate::kernel::{self, Kernel};
use crate::{Rng, Type, reference};

const INPUT_BYTES: usize = 16 << 10;
const OUTPUT_BYTES: usize = 64 << 10;

/// A function for kernels to call, which is never inlined and writes to its frame.
const RECURSIVE: &str = ".func (.reg .b32 sum) recursive(.reg .b32 n) {
    .reg .pred p; .reg .b32 less; mov.b32 sum, 7; setp.eq.u32 p, n, 0; @p ret;
    sub.u32 less, n, 1; call (sum), recursive, (less); mad.lo.u32 sum, sum, sum, n; ret; }";

/// Every form that the SM version has.
pub(crate) fn kernels(sm: u32) -> impl Iterator<Item = Kernel> {
    let cases = [asynchronous::cases, matrices::cases, scalars::cases].into_iter().flat_map(|cases| cases());
    cases.filter(move |case| case.targets.contains(&sm)).map(|case| case.kernel())
}

/// What the input holds. Floats are small whole numbers, so that no sum is rounded.
#[derive(Clone, Copy)]
enum Fill {
    Bits,
    Small(Type),
}

/// The body of a kernel for one block. It finds `in` and `out`, its own parts of them in `mine` and `own`, its number
/// in `t`, its own words of input in `r0` to `r31` and `d0` to `d15`, and a copy of the input at the shared address
/// `s`. Its first `results` registers from `o0` on are stored.
struct Case {
    targets: RangeInclusive<u32>,
    fill: Fill,
    threads: u32,
    cluster: u32,
    results: usize,
    body: String,
}

impl Case {
    fn new(targets: RangeInclusive<u32>, fill: Fill, results: usize, body: impl Into<String>) -> Self {
        Self { targets, fill, threads: 32, cluster: 1, results, body: body.into() }
    }

    fn kernel(&self) -> Kernel {
        let Self { threads, body, .. } = self;
        let identity = crate::digest(body.bytes().map(u64::from));
        let name = format!("form_{:08x}", identity as u32);
        let loads = (0..16)
            .map(|i| format!("ld.global.b64 d{i}, [mine+{}]; mov.b64 {{r{}, r{}}}, d{i};", 8 * i, 2 * i, 2 * i + 1));
        let stores = (0..self.results).map(|index| format!("st.global.b32 [own+{}], o{index};", 4 * index));
        let (loads, stores) = (loads.collect::<String>(), stores.collect::<String>());
        let cluster = if self.cluster > 1 { format!(".reqnctapercluster {}", self.cluster) } else { String::new() };
        let staging = format!(
            ".shared .align 1024 .b8 staged[{}]; mov.u32 s, staged;
            shl.b32 x, t, 2; stage: cvt.u64.u32 w, x; add.u64 w, w, in; ld.global.b32 y, [w]; add.u32 z, s, x;
            st.shared.b32 [z], y; add.u32 x, x, {}; setp.lt.u32 p, x, {INPUT_BYTES}; @p bra stage; bar.sync 0;",
            INPUT_BYTES + 64,
            4 * threads
        );
        let staging = if body.contains("shared") || body.contains("wgmma") { &staging } else { "" };
        let (callee, parameters) = (if body.contains("recursive") { RECURSIVE } else { "" }, kernel::parameters());
        let ptx = format!(
            "{callee}\n.visible .entry {name}({parameters}) {cluster} {{
            .reg .pred p, q; .reg .b16 h; .reg .b32 t, s, x, y, z, r<32>, o<128>; .reg .b64 in, out, mine, own, w, v, d<16>, e<8>;
            ld.param.u64 in, [input]; ld.param.u64 out, [output]; mov.u32 t, %tid.x;
            mov.u32 x, %ctaid.x; mad.lo.u32 x, x, {threads}, t; mad.wide.u32 mine, x, 128, in; mad.wide.u32 own, x, 512, out;
            {loads}\n{staging}\n{body}\n{stores}\n}}\n"
        );
        let (block, threads) = (*threads as usize, (threads * self.cluster) as usize);
        let (input, output_rows) = (self.input(&mut Rng::with_seed(identity)), OUTPUT_BYTES / 8 / threads);
        Kernel { name, ptx, threads, block, input, uniforms: Default::default(), output_rows }
    }

    fn input(&self, rng: &mut Rng) -> Vec<u64> {
        let bits = if let Fill::Small(ty) = self.fill { ty.bits() } else { 32 };
        let mut element = || match self.fill {
            Fill::Bits => {
                let (small, negative) = (rng.u32(..40), rng.u32(..4).wrapping_neg());
                let choices = [rng.u32(..), rng.u32(..), small, negative, rng.u32(..) & 0x8080_8080];
                choices[rng.usize(..choices.len())].into()
            }
            Fill::Small(ty) => reference::nearest(ty, rng.i8(-2..=2).into()),
        };
        (0..INPUT_BYTES / 8).map(|_| (0..64).step_by(bits as usize).map(|at| element() << at).sum()).collect()
    }
}

/// `{r4, r5, r6}`
fn registers(prefix: &str, start: usize, count: usize) -> String {
    format!("{{{}}}", (start..start + count).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(", "))
}
