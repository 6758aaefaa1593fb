use warpsmith_object::*;

use crate::samples::{Packing, fatbin, function, module};

#[test]
fn reading_gives_back_what_was_written() {
    for sm in [70, 80, 90] {
        let bytes = module(sm).write();
        assert_eq!(Cubin::read(&bytes).unwrap(), module(sm));
        assert!(image_size(|length| &bytes[..length]).unwrap() <= bytes.len());
    }
}

#[test]
fn a_fatbin_gives_its_cubin_back() {
    for packing in [Packing::Plain, Packing::Lz4, Packing::Zstd] {
        let bytes = fatbin(&module(90).write(), packing);
        assert_eq!(image_size(|length| &bytes[..length]), Ok(bytes.len()));
        assert_eq!(cubins_in(&bytes).unwrap(), [module(90)]);
    }
}

#[test]
fn sizes_beyond_the_16_bit_fields_survive() {
    let mut cubin = Cubin { arch: Arch::new(90), ..Cubin::default() };
    cubin.functions.extend((0..33_000).map(|index| function(&format!("f{index}"), false)));
    cubin.functions.push(Function {
        exits: (0..40_000).collect(),
        parameters: vec![Parameter { offset: 0, size: 32_000 }, Parameter { offset: 32_000, size: 4 }],
        ..function("kernel", true)
    });
    assert!(Cubin::read(&cubin.write()).unwrap() == cubin);
}
