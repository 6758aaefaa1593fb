//! Traces in the format of Accel-Sim's tracer, after its post-processing: `kernelslist.g` and `kernel-N.traceg`.
//!
//! The format wants blocks in order and each warp's instructions together, after their number, while warps run in
//! any order. So text waits in a scratch file until its block's turn, and memory holds only a piece for each live warp.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

const LIST: &str = "kernelslist.g";
/// A warp's text goes to the scratch file in pieces of about this size.
const PIECE: usize = 1 << 15;

/// Accel-Sim tells the space of a generic address by these two windows, which no allocation of ours reaches.
pub const SHARED_WINDOW: u64 = 0x7ff0_0000_0000;
pub const LOCAL_WINDOW: u64 = 0x7ff1_0000_0000;

/// The folder of a run's traces, which all its processes add to.
pub struct TraceFolder {
    path: PathBuf,
    last_id: AtomicU32,
}

/// What a trace says of its launch.
pub struct TraceHeader<'a> {
    pub kernel: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub registers: u32,
    pub sm: u32,
    pub stream: u64,
}

impl TraceFolder {
    /// Traces can be hours of work, so a folder that has some is refused.
    pub fn create(path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)?;
        if path.join(LIST).metadata().is_ok_and(|list| list.len() > 0) {
            return Err(io::Error::other("it holds traces already"));
        }
        fs::write(path.join(LIST), [])
    }

    pub fn join(path: PathBuf) -> TraceFolder {
        TraceFolder { path, last_id: AtomicU32::new(0) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Accel-Sim fills its L2 from these.
    pub fn add_copy_to_device(&self, address: u64, bytes: u64) -> io::Result<()> {
        self.add_to_list(&format!("MemcpyHtoD,{address:#018x},{bytes}"))
    }

    fn add_to_list(&self, line: &str) -> io::Result<()> {
        File::options().append(true).open(self.path.join(LIST))?.write_all(format!("{line}\n").as_bytes())
    }

    pub fn start_kernel(&self, header: &TraceHeader) -> io::Result<KernelTrace<'_>> {
        // Another process of the run may have taken a number.
        let (id, name, file) = loop {
            let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
            let name = format!("kernel-{id}.traceg");
            match File::create_new(self.path.join(&name)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => break (id, name, file?),
            }
        };
        let &TraceHeader { kernel, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, registers, sm, stream } =
            header;
        let mut out = BufWriter::with_capacity(2 * PIECE, file);
        writeln!(out, "-kernel name = {}\n-kernel id = {id}", kernel.replace(char::is_control, " "))?;
        writeln!(out, "-grid dim = ({gx},{gy},{gz})\n-block dim = ({bx},{by},{bz})")?;
        writeln!(out, "-shmem = {shared_bytes}\n-nregs = {registers}\n-binary version = {sm}")?;
        writeln!(out, "-cuda stream id = {stream}")?;
        writeln!(out, "-shmem base_addr = {SHARED_WINDOW:#018x}\n-local mem base_addr = {LOCAL_WINDOW:#018x}")?;
        writeln!(out, "-nvbit version = none\n-accelsim tracer version = 3\n")?;
        writeln!(out, "#traces format = pc mask destinations opcode sources width [mode addresses] immediate\n")?;
        let scratch = Scratch { file: tempfile::tempfile_in(&self.path)?, length: 0, waiting: 0 };
        let files = Mutex::new(Files { out, scratch, ended: BTreeMap::new(), next: 0 });
        Ok(KernelTrace { folder: self, name, warps: (bx * by * bz).div_ceil(profile::WARP_SIZE), files })
    }
}

/// One instruction of one warp.
pub struct TracedInstruction<'a> {
    pub offset: u32,
    /// The lanes whose guard holds.
    pub lanes: u32,
    /// The text that [`trace_operands`] made.
    pub operands: &'a str,
    /// For a memory instruction, the bytes of a lane, and each active lane's address.
    pub memory: Option<(u32, &'a [u64])>,
    pub immediate: u32,
}

/// The part of an instruction's line that never changes. Accel-Sim takes one destination and four sources.
pub fn trace_operands(opcode: &str, destination: Option<u32>, sources: &[u32]) -> String {
    let list = |registers: &[u32]| {
        registers.iter().fold(registers.len().to_string(), |text, number| format!("{text} R{number}"))
    };
    format!("{} {opcode} {}", list(destination.as_slice()), list(&sources[..sources.len().min(4)]))
}

struct Scratch {
    file: File,
    length: u64,
    /// Pieces that have not been copied out. With none, the file is used again from its start.
    waiting: usize,
}

#[derive(Clone, Default)]
struct Warp {
    instructions: u64,
    pieces: Vec<Range<u64>>,
    text: Vec<u8>,
}

impl Warp {
    fn spill(&mut self, scratch: &mut Scratch) -> io::Result<()> {
        let piece = scratch.length..scratch.length + self.text.len() as u64;
        scratch.file.write_all_at(&self.text, piece.start)?;
        (scratch.length, scratch.waiting) = (piece.end, scratch.waiting + 1);
        self.pieces.push(piece);
        self.text = Vec::new();
        Ok(())
    }
}

/// The trace of a block that is running.
pub struct BlockTrace {
    index: [u32; 3],
    /// Its place in the order of the grid.
    serial: u64,
    warps: Vec<Warp>,
}

/// The trace of one launch, to which all host threads add.
pub struct KernelTrace<'a> {
    folder: &'a TraceFolder,
    name: String,
    /// In a block.
    warps: u32,
    files: Mutex<Files>,
}

struct Files {
    out: BufWriter<File>,
    scratch: Scratch,
    /// Blocks that wait for an earlier one.
    ended: BTreeMap<u64, BlockTrace>,
    next: u64,
}

impl KernelTrace<'_> {
    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start_block(&self, index: [u32; 3], serial: u64) -> BlockTrace {
        BlockTrace { index, serial, warps: vec![Warp::default(); self.warps as usize] }
    }

    pub fn add(&self, block: &mut BlockTrace, warp: u32, instruction: &TracedInstruction) -> io::Result<()> {
        let warp = &mut block.warps[warp as usize];
        warp.instructions += 1;
        write_line(&mut warp.text, instruction)?;
        if warp.text.len() >= PIECE { warp.spill(&mut self.files().scratch) } else { Ok(()) }
    }

    pub fn end_block(&self, mut block: BlockTrace) -> io::Result<()> {
        let files = &mut *self.files();
        if block.serial != files.next {
            block.warps.iter_mut().try_for_each(|warp| warp.spill(&mut files.scratch))?;
        }
        files.ended.insert(block.serial, block);
        while let Some(block) = files.ended.remove(&files.next) {
            files.write(&block)?;
        }
        Ok(())
    }

    /// Puts the trace in the list, once all blocks have ended.
    pub fn finish(self) -> io::Result<()> {
        self.files().out.flush()?;
        self.folder.add_to_list(&self.name)
    }

    /// Removes the trace of a launch that did not end.
    pub fn abandon(self) -> io::Result<()> {
        fs::remove_file(self.folder.path.join(&self.name))
    }
}

impl Files {
    fn write(&mut self, block: &BlockTrace) -> io::Result<()> {
        let [x, y, z] = block.index;
        writeln!(self.out, "#BEGIN_TB\n\nthread block = {x},{y},{z}\n")?;
        let mut bytes = Vec::new();
        for (index, warp) in block.warps.iter().enumerate() {
            writeln!(self.out, "warp = {index}\ninsts = {}", warp.instructions)?;
            for piece in &warp.pieces {
                bytes.resize((piece.end - piece.start) as usize, 0);
                self.scratch.file.read_exact_at(&mut bytes, piece.start)?;
                self.out.write_all(&bytes)?;
            }
            self.scratch.waiting -= warp.pieces.len();
            self.out.write_all(&warp.text)?;
            writeln!(self.out)?;
        }
        if self.scratch.waiting == 0 {
            self.scratch.length = 0;
        }
        self.next += 1;
        writeln!(self.out, "#END_TB\n")
    }
}

fn write_line(text: &mut Vec<u8>, instruction: &TracedInstruction) -> io::Result<()> {
    let &TracedInstruction { offset, lanes, operands, memory, immediate } = instruction;
    write!(text, "{offset:04x} {lanes:08x} {operands} ")?;
    let Some((bytes, addresses)) = memory else { return writeln!(text, "0 {immediate}") };
    let base = addresses.first().copied().unwrap_or(0);
    let deltas = addresses.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i64);
    let stride = deltas.clone().next().unwrap_or(0);
    // Accel-Sim reads a stride as an `int`, and applies it only to the first unbroken run of lanes.
    let unbroken = lanes.unbounded_shr(lanes.trailing_zeros()).trailing_ones() == lanes.count_ones();
    if unbroken && i32::try_from(stride).is_ok() && deltas.clone().all(|delta| delta == stride) {
        write!(text, "{bytes} 1 {base:#x} {stride}")?;
    } else {
        write!(text, "{bytes} 2 {base:#x}")?;
        deltas.into_iter().try_for_each(|delta| write!(text, " {delta}"))?;
    }
    writeln!(text, " {immediate}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The active lanes' addresses, as Accel-Sim's reader takes them from a line.
    fn read_addresses(line: &str) -> Vec<u64> {
        let words: Vec<&str> = line.split(' ').collect();
        let (lanes, base) =
            (u32::from_str_radix(words[1], 16).unwrap(), u64::from_str_radix(&words[7][2..], 16).unwrap());
        let active = (0..32).filter(|lane| lanes >> lane & 1 == 1);
        let next = |(last, count): &mut (u64, usize), lane: u32| {
            *last = match words[6] {
                _ if *count == 0 => base,
                "1" if lanes >> (lane - 1) & 1 == 1 => {
                    last.wrapping_add_signed(words[8].parse::<i32>().unwrap().into())
                }
                "1" => 0,
                _ => last.wrapping_add_signed(words[7 + *count].parse().unwrap()),
            };
            *count += 1;
            Some(*last)
        };
        active.scan((0, 0), next).collect()
    }

    #[test]
    fn long_warps_of_blocks_that_end_in_any_order_keep_their_addresses() {
        let (path, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(9));
        TraceFolder::create(path.path()).unwrap();
        let folder = TraceFolder::join(path.path().into());
        let (grid, block) = ([4, 1, 1], [40, 1, 1]);
        let header = TraceHeader { kernel: "k", grid, block, shared_bytes: 0, registers: 8, sm: 70, stream: 0 };
        let trace = folder.start_kernel(&header).unwrap();
        let mut blocks: Vec<_> = (0..4).map(|x| trace.start_block([x, 0, 0], x.into())).collect();
        let mut expected = vec![Vec::new(); 8];
        for _ in 0..8000 {
            let lanes = [u32::MAX, 0xff00, 0, random.u32(..)][random.usize(..4)];
            let (stride, noise) = ([4, -8, 0, 1 << 33][random.usize(..4)], random.u64(..2) * 999);
            let address = |lane: u32| (1u64 << 44).wrapping_add_signed(stride * i64::from(lane)) + random.u64(..=noise);
            let addresses: Vec<u64> = (0..lanes.count_ones()).map(address).collect();
            let (warp, memory) = (random.usize(..8), Some((4, &addresses[..])));
            let instruction = TracedInstruction { offset: 0, lanes, operands: "0 STG 0", memory, immediate: 0 };
            trace.add(&mut blocks[warp / 2], warp as u32 % 2, &instruction).unwrap();
            expected[warp].push(addresses);
        }
        assert!(blocks.iter().all(|block| block.warps[0].pieces.len() > 1));
        random.shuffle(&mut blocks);
        blocks.into_iter().for_each(|block| trace.end_block(block).unwrap());
        trace.finish().unwrap();
        let text = fs::read_to_string(path.path().join("kernel-1.traceg")).unwrap();
        let lines = text.lines().filter(|line| line.contains("STG"));
        assert!(lines.map(read_addresses).eq(expected.concat()));
    }
}
