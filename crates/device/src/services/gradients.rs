//! `tex.grad` in three dimensions. The hardware lacks it, so ptxas calls a function of the driver's.
//!
//! The handle is the first argument. The coordinates and the first gradient follow in four registers each, and the
//! second gradient is on the stack. The channels come back after a word that says that the texels are resident.

use exec::{Caller, FaultKind, Geometry, Level, Sample, Texture};

/// The start of their names. The geometry follows.
pub const PREFIX: &str = "__cuda_syscall_tex_grad_";

pub fn sample(form: &str, texture: &dyn Texture, caller: &mut dyn Caller) -> Result<u64, FaultKind> {
    let floats = |first: usize| [0, 1, 2].map(|axis| f32::from_bits(caller.argument(first + axis)));
    let (layered, is_cube) = (form.starts_with("acube"), !form.starts_with("3d"));
    let (layer, coordinates) = (if layered { caller.argument(4) } else { 0 }, floats(4 + usize::from(layered)));
    let mut gradients = [floats(8), [0.0; 3]];
    for (index, part) in (0..).zip(&mut gradients[1]) {
        *part = f32::from_bits(caller.stack_argument(index)?);
    }
    let [across, down] = gradients;
    let geometry = if is_cube { Geometry::Cube } else { Geometry::D3 };
    let channels =
        texture.sample(&Sample { geometry, coordinates, layer, level: Level::Gradients(across, down), offset: [0; 3] });
    caller.set_further_results(&channels[1..]);
    Ok(1 | u64::from(channels[0]) << 32)
}
