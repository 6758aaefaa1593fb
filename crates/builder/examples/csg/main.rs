//! Turns a tree of solids into a kernel that marches rays through it, runs that, and writes the picture.
//!
//! `cargo run --release -p warpsmith-builder --example csg -- PICTURE.png [PROFILE]`. Without a profile it uses a real
//! GPU if there is a driver, and else the default virtual one.

mod gpu;

use std::fs::File;
use std::time::Instant;

use anyhow::{Context, Result};
use gpu::Gpu;
use warpsmith_builder::{Axis, Kernel, Type, Value};

const SIDE: u32 = 512;
const TILE: u32 = 16;
const MOST_STEPS: u32 = 96;
const NEAR: f32 = 1e-3;
const FAR: f32 = 12.0;

enum Solid {
    Ball {
        radius: f32,
    },
    Cube {
        half: f32,
    },
    /// Endless, along one axis.
    Rod {
        axis: usize,
        radius: f32,
    },
    Moved([f32; 3], Box<Solid>),
    Union(Vec<Solid>),
    Intersection(Vec<Solid>),
    Complement(Box<Solid>),
}

type Point<'k> = [Value<'k>; 3];

fn length<'k>(parts: impl IntoIterator<Item = Value<'k>>) -> Value<'k> {
    parts
        .into_iter()
        .map(|part| part * part)
        .reduce(|sum, square| sum + square)
        .expect("a vector has parts")
        .fast_sqrt()
}

impl Solid {
    /// Adds the code for the distance to the solid, which is negative inside it. The tree itself is gone by run time.
    fn distance<'k>(&self, point: Point<'k>) -> Value<'k> {
        let of_all =
            |parts: &[Solid], pick| parts.iter().map(|part| part.distance(point)).reduce(pick).expect("it has parts");
        match self {
            Solid::Ball { radius } => length(point) - *radius,
            Solid::Cube { half } => point[0].abs().max(point[1].abs()).max(point[2].abs()) - *half,
            Solid::Rod { axis, radius } => length([1, 2].map(|step| point[(axis + step) % 3])) - *radius,
            Solid::Moved(by, solid) => solid.distance(std::array::from_fn(|axis| point[axis] - by[axis])),
            Solid::Union(parts) => of_all(parts, Value::min as fn(_, _) -> _),
            Solid::Intersection(parts) => of_all(parts, Value::max),
            Solid::Complement(solid) => -solid.distance(point),
        }
    }
}

/// A rounded cube with three holes through it, in a ring of beads.
fn scene() -> Solid {
    let holes = Solid::Union((0..3).map(|axis| Solid::Rod { axis, radius: 0.5 }).collect());
    let body = vec![Solid::Cube { half: 0.9 }, Solid::Ball { radius: 1.2 }, Solid::Complement(holes.into())];
    let bead = |index| {
        let (sin, cos) = (index as f32 * std::f32::consts::TAU / 16.0).sin_cos();
        Solid::Moved([1.7 * cos, 0.0, 1.7 * sin], Solid::Ball { radius: 0.2 }.into())
    };
    Solid::Union((0..16).map(bead).chain([Solid::Intersection(body)]).collect())
}

fn render(kernel: &Kernel, solid: &Solid) {
    const EYE: [f32; 3] = [2.88, 3.6, 3.84];
    const AXES: [[f32; 3]; 3] = [[0.8, 0.0, -0.6], [0.36, -0.8, 0.48], [-0.48, -0.6, -0.64]];
    const LIGHT: [f32; 3] = [0.0, 0.8, 0.6];
    let (pixels, [x, y]) = (kernel.buffer(Type::U32), [Axis::X, Axis::Y].map(|axis| kernel.global_index(axis)));
    let [across, down] = [x, y].map(|pixel| (pixel.cast(Type::F32) * (1.0 / SIDE as f32) - 0.5) * 0.75);
    let ray: Point = std::array::from_fn(|axis| across * AXES[0][axis] + down * AXES[1][axis] + AXES[2][axis]);
    let scale = length(ray).fast_recip();

    let [travelled, gap] = [0.0, 1.0].map(|first| kernel.variable(Type::F32, first));
    let steps = kernel.variable(Type::U32, 0);
    let reached = || -> Point { std::array::from_fn(|axis| ray[axis] * scale * travelled.get() + EYE[axis]) };
    kernel.repeat_while(
        || gap.get().greater(NEAR) & travelled.get().less(FAR) & steps.get().less(MOST_STEPS),
        || {
            gap.set(solid.distance(reached()));
            travelled.set(travelled.get() + gap.get());
            steps.set(steps.get() + 1);
        },
    );
    kernel.when_else(
        travelled.get().less(FAR),
        || {
            // How fast the distance grows towards the light says how squarely the surface faces it.
            let point = reached();
            let lifted = std::array::from_fn(|axis| point[axis] + LIGHT[axis] * 0.01);
            let light = ((solid.distance(lifted) - solid.distance(point)) * 100.0).max(0.0).min(1.0) * 0.8 + 0.2;
            let [red, green, blue] = [255, 176, 80].map(|full| (light * full).cast(Type::U32));
            pixels.store(y * SIDE + x, red | green << 8 | blue << 16 | 0xff00_0000u32);
        },
        || pixels.store(y * SIDE + x, 0xff30_2820u32),
    );
}

fn timed<T>(step: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    work().inspect(|_| println!("{:9.3} ms  {step}", start.elapsed().as_secs_f64() * 1e3))
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().context("usage: csg PICTURE.png [PROFILE]")?;
    let gpu = timed("open the GPU", || Gpu::open(arguments.next().as_deref()))?;
    let kernel = Kernel::new("render");
    timed("build the kernel", || {
        render(&kernel, &scene());
        Ok(())
    })?;
    let cubin = timed(&format!("compile it for {}", gpu.arch), || Ok(kernel.compile(gpu.arch)?))?;
    let mut pixels = vec![0; (4 * SIDE * SIDE) as usize];
    timed(&format!("load and run it on {}", gpu.name), || gpu.run(&cubin, "render", [SIDE / TILE, TILE], &mut pixels))?;
    timed(&format!("write {path}"), || {
        let mut encoder =
            png::Encoder::new(File::create(&path).with_context(|| format!("cannot write {path}"))?, SIDE, SIDE);
        encoder.set_color(png::ColorType::Rgba);
        Ok(encoder.write_header()?.write_image_data(&pixels)?)
    })
}
