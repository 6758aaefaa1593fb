//! `vprintf(format, arguments)`. As with NVIDIA's driver, the host's C library formats each value.

use std::ffi::{CString, c_char, c_int};

use exec::{Caller, FaultKind};

/// Wider fields and longer precisions are cut to this, so that a stray value cannot ask for gigabytes.
const WIDEST_FIELD: i64 = 1 << 16;

/// The arguments lie one after another, each aligned to its size.
struct Arguments<'a> {
    caller: &'a mut dyn Caller,
    next: u64,
    count: u64,
}

/// Formats a call, and also gives the number of arguments that it took.
pub fn format(caller: &mut dyn Caller) -> Result<(Vec<u8>, u64), FaultKind> {
    let (format, next) = (caller.argument64(0), caller.argument64(2));
    let format = read_string(caller, format, usize::MAX)?;
    let mut arguments = Arguments { caller, next, count: 0 };
    let (mut text, mut rest) = (Vec::new(), &format[..]);
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        let start = &rest[percent..];
        rest = &start[1..];
        match convert(&mut rest, &mut arguments)? {
            Some(converted) => text.extend(converted),
            None => text.extend(&start[..start.len() - rest.len()]),
        }
    }
    text.extend(rest);
    Ok((text, arguments.count))
}

/// The bytes at `address` up to a zero, but at most `limit` of them.
pub fn read_string(caller: &mut dyn Caller, address: u64, limit: usize) -> Result<Vec<u8>, FaultKind> {
    let mut text = Vec::new();
    while text.len() < limit {
        let mut byte = [0];
        caller.read(address.wrapping_add(text.len() as u64), &mut byte)?;
        if byte == [0] {
            break;
        }
        text.extend(byte);
    }
    Ok(text)
}

impl Arguments<'_> {
    fn take(&mut self, size: usize) -> Result<u64, FaultKind> {
        let address = self.next.wrapping_add(self.next.wrapping_neg() % size as u64);
        let mut bytes = [0; 8];
        self.caller.read(address, &mut bytes[..size])?;
        self.next = address.wrapping_add(size as u64);
        self.count += 1;
        Ok(u64::from_le_bytes(bytes))
    }

    /// A width or a precision: digits, or `*` for an argument.
    fn number(&mut self, rest: &mut &[u8]) -> Result<c_int, FaultKind> {
        let number = if skip(rest, b'*') {
            i64::from(self.take(4)? as i32)
        } else {
            let digits = span(rest, b"0123456789").bytes();
            digits.fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')).min(WIDEST_FIELD))
        };
        Ok(number.clamp(-WIDEST_FIELD, WIDEST_FIELD) as c_int)
    }
}

fn skip(rest: &mut &[u8], byte: u8) -> bool {
    rest.strip_prefix(&[byte]).map(|after| *rest = after).is_some()
}

fn span<'a>(rest: &mut &'a [u8], ascii: &[u8]) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| ascii.contains(byte)).count());
    str::from_utf8(taken).expect("the bytes are ASCII")
}

/// Formats the conversion that `rest` starts with, after its `%`. `None` means that C has no such conversion.
fn convert(rest: &mut &[u8], arguments: &mut Arguments) -> Result<Option<Vec<u8>>, FaultKind> {
    let flags = span(rest, b"-+ #0");
    let width = arguments.number(rest)?;
    let precision = if skip(rest, b'.') { arguments.number(rest)? } else { -1 };
    let length = span(rest, b"hljzt");
    let Some(&conversion) = rest.split_off_first() else { return Ok(None) };

    macro_rules! print {
        ($length:expr, $value:expr) => {{
            let specifier = CString::new(format!("%{flags}*.*{}{}", $length, char::from(conversion))).unwrap();
            let value = $value;
            // SAFETY: the specifier was built here for exactly these arguments, and `size` is the buffer's.
            render(|buffer, size| unsafe { libc::snprintf(buffer, size, specifier.as_ptr(), width, precision, value) })
        }};
    }
    Ok(Some(match (conversion, length) {
        (b'%', "") => vec![b'%'],
        (b'c', "") => print!("", arguments.take(4)? as c_int),
        (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', "" | "h" | "hh") => print!(length, arguments.take(4)? as c_int),
        (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', "l" | "ll" | "j" | "z" | "t") => print!("ll", arguments.take(8)?),
        (b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G', "" | "l") => {
            print!("", f64::from_bits(arguments.take(8)?))
        }
        (b'p', "") => print!("", arguments.take(8)? as *const u8),
        (b's', "") => {
            let mut string = match arguments.take(8)? {
                0 => b"(null)".to_vec(),
                address => read_string(arguments.caller, address, precision.try_into().unwrap_or(usize::MAX))?,
            };
            string.push(0);
            print!("", string.as_ptr())
        }
        _ => return Ok(None),
    }))
}

/// Calls an `snprintf` once for the length and once for the text.
fn render(snprintf: impl Fn(*mut c_char, usize) -> c_int) -> Vec<u8> {
    let length = usize::try_from(snprintf(std::ptr::null_mut(), 0)).unwrap_or(0);
    let mut text = vec![0; length + 1];
    snprintf(text.as_mut_ptr().cast(), text.len());
    text.truncate(length);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Memory with the arguments at 8, the strings at 128 and the format at 256.
    struct Thread(Vec<u8>);

    impl Caller for Thread {
        fn argument(&self, index: usize) -> u32 {
            [256, 0, 8, 0][index]
        }
        fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultKind> {
            let source = self.0.get(address as usize..).and_then(|rest| rest.get(..bytes.len()));
            source.map(|source| bytes.copy_from_slice(source)).ok_or(FaultKind::Trap)
        }
        fn stack_argument(&mut self, _: u32) -> Result<u32, FaultKind> {
            Err(FaultKind::Trap)
        }
        fn set_further_results(&mut self, _: &[u32]) {}
        fn thread(&self) -> [u32; 3] {
            [0; 3]
        }
        fn block(&self) -> [u32; 3] {
            [0; 3]
        }
    }

    fn printed(text: &str, arguments: &[&[u8]]) -> Result<(String, u64), FaultKind> {
        let mut memory = vec![0; 8];
        for argument in arguments {
            memory.resize(memory.len().next_multiple_of(argument.len()), 0xcc);
            memory.extend(*argument);
        }
        memory.resize(128, 0);
        memory.extend(b"hello");
        memory.resize(256, 0);
        memory.extend(text.bytes().chain([0]));
        format(&mut Thread(memory)).map(|(text, count)| (String::from_utf8(text).unwrap(), count))
    }

    #[test]
    fn values_follow_c_and_their_alignment() {
        let (int, long, double) = (i32::to_le_bytes, i64::to_le_bytes, f64::to_le_bytes);
        let text = printed(
            "%d %llx %hhu %c|%+08.2f|%e",
            &[&int(-1), &long(-2), &int(257), &int(65), &double(1.5), &double(0.1)],
        );
        assert_eq!(text.unwrap(), ("-1 fffffffffffffffe 1 A|+0001.50|1.000000e-01".into(), 6));
        let text = printed("%*d|%-7.3s|%s|%p|100%%", &[&int(-3), &int(7), &long(128), &long(0), &long(16)]);
        assert_eq!(text.unwrap(), ("7  |hel    |(null)|0x10|100%".into(), 5));
    }

    #[test]
    fn unknown_conversions_stay_text_and_bad_strings_fault() {
        assert_eq!(printed("%n %5q é %", &[]).unwrap(), ("%n %5q é %".into(), 0));
        assert_eq!(printed("%s", &[&4096_u64.to_le_bytes()]), Err(FaultKind::Trap));
    }
}
