//! The files that clang looks for before it builds OpenMP code for an NVIDIA GPU.
//!
//! They are all empty: `compile` supplies the device runtime and the math functions itself.

use super::folder::Folder;

/// The folder of the shadow toolkit that belongs on `LIBRARY_PATH`.
pub const LIBRARIES: &str = "openmp";

/// CUDA 12.9, as `cuda.h` gives it. clang picks its PTX version by this.
const HEADER: &[u8] = b"#define CUDA_VERSION 12090\n";

/// clang warns of a module whose target is not its own. This is LLVM 22's description of it.
const TRIPLE: &str = "nvptx64-nvidia-cuda";
const DATA_LAYOUT: &str = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64";

pub fn add_runtime(folder: &mut Folder) {
    folder.file(format!("{LIBRARIES}/libomptarget-nvptx.bc"), empty_bitcode());
    folder.file(format!("{LIBRARIES}/libompdevice.a"), b"!<arch>\n");
}

/// What clang needs to take a folder with our tools in its `bin` for a CUDA toolkit.
pub fn add_bare_toolkit(folder: &mut Folder) {
    folder.file("include/cuda.h", HEADER);
    folder.link("lib64", LIBRARIES);
    folder.file("nvvm/libdevice/libdevice.10.bc", empty_bitcode());
}

/// The fields of LLVM's bitstream format, lowest bit first.
#[derive(Default)]
struct Bits(Vec<bool>);

impl Bits {
    fn fixed(&mut self, value: usize, width: u32) {
        self.0.extend((0..width).map(|bit| value >> bit & 1 == 1));
    }

    /// In chunks whose top bit says that another follows.
    fn variable(&mut self, mut value: usize, width: u32) {
        while value >> (width - 1) != 0 {
            self.fixed(value | 1 << (width - 1), width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    /// Padded to whole words.
    fn bytes(mut self) -> Vec<u8> {
        self.0.resize(self.0.len().next_multiple_of(32), false);
        self.0.chunks(8).map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))).collect()
    }
}

/// A module that has a target and nothing else.
fn empty_bitcode() -> Vec<u8> {
    const END_BLOCK: usize = 0;
    const ENTER_BLOCK: usize = 1;
    const RECORD: usize = 3;
    const MODULE_BLOCK: usize = 8;
    const TRIPLE_RECORD: usize = 2;
    const DATA_LAYOUT_RECORD: usize = 3;
    const TAG_WIDTH: u32 = 2;

    let mut contents = Bits::default();
    for (code, text) in [(TRIPLE_RECORD, TRIPLE), (DATA_LAYOUT_RECORD, DATA_LAYOUT)] {
        contents.fixed(RECORD, TAG_WIDTH);
        [code, text.len()].into_iter().chain(text.bytes().map(usize::from)).for_each(|item| contents.variable(item, 6));
    }
    contents.fixed(END_BLOCK, TAG_WIDTH);
    let contents = contents.bytes();

    let mut header = Bits::default();
    header.fixed(ENTER_BLOCK, TAG_WIDTH);
    header.variable(MODULE_BLOCK, 8);
    header.variable(TAG_WIDTH as usize, 4);
    let words = (contents.len() as u32 / 4).to_le_bytes();
    [b"BC\xc0\xde".as_slice(), &header.bytes(), &words, &contents].concat()
}
