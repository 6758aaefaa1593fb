use warpsmith_object::*;

pub fn relocation(offset: u32, kind: RelocationKind, symbol: Symbol) -> Relocation {
    Relocation { offset, kind, symbol, addend: 0 }
}

pub fn function(name: &str, is_kernel: bool) -> Function {
    Function { name: name.into(), is_kernel, code: vec![0; 128], registers: 8, ..Function::default() }
}

pub fn variable(name: &str, space: Space, size: u64, init: &[u8]) -> Variable {
    Variable { name: name.into(), space, size, align: 8, init: init.into(), ..Variable::default() }
}

/// A linked module that uses every field.
pub fn module(sm: u32) -> Cubin {
    let kernel = Function {
        code: (0..=255).collect(),
        relocations: vec![Relocation {
            addend: 0x40,
            ..relocation(0x10, RelocationKind::IMMEDIATE_LOW, Symbol::Function(1))
        }],
        registers: 40,
        register_limit: Some(64),
        frame_size: 16,
        stack_size: 48,
        shared_size: 100,
        shared_align: 4,
        barriers: 16,
        parameters: vec![Parameter { offset: 0, size: 1 }, Parameter { offset: 8, size: 24 }],
        bounds: LaunchBounds {
            max_threads: Some([128, 2, 1]),
            required_threads: Some([32, 1, 1]),
            cluster_blocks: Some([2, 1, 1]),
            max_cluster_blocks: Some(4),
            explicit_cluster: true,
        },
        exits: vec![0x70, 0x80],
        warp_syncs: vec![
            WarpSync { offset: 0x20, mask_register: None },
            WarpSync { offset: 0x30, mask_register: Some(7) },
        ],
        indirect_branches: vec![IndirectBranch { offset: 0x40, targets: vec![0x50, 0x60] }],
        calls: vec![Symbol::Function(1), Symbol::Undefined(0)],
        system_calls: vec![0x60],
        constant_banks: vec![ConstantBank { bank: FUNCTION_BANK, data: vec![5; 12], relocations: Vec::new() }],
        inner_functions: vec![InnerFunction { name: "$kernel$inner".into(), offset: 0x90, size: 0x20, frame_size: 8 }],
        lines: vec![Line { offset: 0, file: 0, line: 900 }, Line { offset: 0x90, file: 1, line: 3 }],
        attributes: vec![Attribute { id: 0x1e, value: AttributeValue::Bytes(vec![0; 4]) }],
        ..function("kernel", true)
    };
    let pointer = Variable {
        relocations: vec![relocation(0, RelocationKind::GENERIC_ADDRESS, Symbol::Variable(2))],
        ..variable("pointer", Space::Global, 8, &[0; 8])
    };
    Cubin {
        arch: Arch { sm, specific: sm == 90 },
        ptx_target: 70,
        relocatable: false,
        functions: vec![kernel, Function { linkage: Linkage::Weak, ..function("helper", false) }],
        variables: vec![
            variable("table", Space::Constant { offset: 16 }, 4, &[1, 2, 3, 4]),
            pointer,
            variable("huge", Space::Managed, 5 << 30, &[]),
        ],
        undefined: vec![Undefined { name: "vprintf".into(), space: None }],
        constant_banks: vec![ConstantBank {
            bank: 4,
            data: vec![0; 8],
            relocations: vec![relocation(0, RelocationKind::ADDRESS, Symbol::Undefined(0))],
        }],
        source_files: vec!["/home/zoë/app.cu".into(), "helper.h".into()],
    }
}

pub enum Packing {
    Plain,
    Lz4,
    Zstd,
}

/// A fatbin of one sm_90 cubin.
pub fn fatbin(cubin: &[u8], packing: Packing) -> Vec<u8> {
    let (flags, stored): (u64, _) = match packing {
        Packing::Plain => (0, cubin.to_vec()),
        Packing::Lz4 => (0x2000, lz4_flex::block::compress(cubin)),
        Packing::Zstd => {
            (0x8000, ruzstd::encoding::compress_to_vec(cubin, ruzstd::encoding::CompressionLevel::Fastest))
        }
    };
    let size = stored.len() as u64;
    let header =
        [0x0010_0001_ba55_ed50, 64 + size, 64 << 32 | 2, size, size, 90 << 32, 0, flags, 0, cubin.len() as u64];
    header.into_iter().flat_map(u64::to_le_bytes).chain(stored).collect()
}
