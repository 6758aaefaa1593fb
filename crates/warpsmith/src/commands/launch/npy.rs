//! NumPy's `.npy` files, as `numpy.lib.format` documents them.

use anyhow::{Context, Result, ensure};

use super::array::{Array, ELEMENTS, Element, Kind, size_in_bytes};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's name for a type, without its byte order.
fn type_code(element: Element) -> String {
    let letter = match element.kind {
        Kind::Signed => 'i',
        Kind::Unsigned => 'u',
        Kind::Float => 'f',
        Kind::Bool => 'b',
        Kind::Character => 'S',
    };
    format!("{letter}{}", element.size)
}

/// Splits a file into its header, which is a Python dictionary, and its values.
fn split(file: &[u8]) -> Option<(&str, &[u8])> {
    let ([major, _], rest) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (length, rest) = rest.split_at_checked(if *major == 1 { 2 } else { 4 })?;
    let (header, values) =
        rest.split_at_checked(length.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))?;
    Some((str::from_utf8(header).ok()?, values))
}

pub fn read(file: &[u8]) -> Result<Array> {
    let (header, values) = split(file).context("not a .npy file")?;
    let header = header.replace(' ', "").replace('"', "'");
    let between = |start: &str, end: char| Some(header.split_once(start)?.1.split_once(end)?.0);

    let description = between("'descr':'", '\'').context("only arrays of plain numbers are supported")?;
    let code = description.trim_start_matches(['<', '>', '|', '=']);
    let element = ELEMENTS.into_iter().find(|&element| type_code(element) == code);
    let element = element.with_context(|| format!("the type '{description}' is not supported"))?;
    let extents = between("'shape':(", ')').context("its header gives no shape")?.split_terminator(',');
    let shape = extents.map(str::parse).collect::<Result<Vec<usize>, _>>().context("its shape is malformed")?;
    let size = size_in_bytes(element, &shape)?;
    ensure!(values.len() == size, "its shape needs {size} bytes of values, and it has {}", values.len());

    let mut bytes =
        if header.contains("'fortran_order':True") { in_c_order(values, element, &shape) } else { values.to_vec() };
    if description.starts_with('>') {
        bytes.chunks_mut(element.size).for_each(<[u8]>::reverse);
    }
    Ok(Array { element, shape, bytes })
}

/// NumPy saves a transposed array with its first index running fastest.
fn in_c_order(values: &[u8], element: Element, shape: &[usize]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(values.len());
    for mut index in 0..values.len() / element.size {
        let mut stored = 0;
        for &extent in shape.iter().rev() {
            (stored, index) = (stored * extent + index % extent, index / extent);
        }
        bytes.extend(&values[stored * element.size..][..element.size]);
    }
    bytes
}

pub fn write(array: &Array) -> Vec<u8> {
    let shape: String = array.shape.iter().map(|extent| format!("{extent},")).collect();
    let header = format!("{{'descr': '<{}', 'fortran_order': False, 'shape': ({shape}), }}", type_code(array.element));
    // Spaces and a newline pad the header, so that the values start at a multiple of 64.
    let before = MAGIC.len() + 4;
    let width = (before + header.len() + 1).next_multiple_of(64) - before - 1;
    let header = format!("{header:width$}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &array.bytes].concat()
}
