use testkit::Type::U32;
use warpsmith_lanes::{IntFormat, int};

use crate::samples;

fn words() -> impl Iterator<Item = [u32; 3]> {
    samples([U32; 3], 20_000).into_iter().map(|triple| triple.map(|x| x as u32))
}

#[test]
fn funnel_shifts_match_wide_shifts() {
    for [low, high, by] in words() {
        let pair = u64::from(high) << 32 | u64::from(low);
        for format in [IntFormat::U32, IntFormat::S32, IntFormat::U64, IntFormat::S64] {
            let wide = if format.is_signed() { i128::from(pair as i64) } else { pair.into() };
            let split = |x: i128| [x as u32, (x >> 32) as u32];
            for (wrap, distance) in [(true, by % format.bits()), (false, by.min(format.bits()))] {
                assert_eq!(int::funnel_left(low, high, by, format, wrap), split(wide << distance));
                assert_eq!(int::funnel_right(low, high, by, format, wrap), split(wide >> distance));
            }
        }
    }
}

#[test]
fn three_way_operations_match_their_definitions() {
    for [a, b, c] in words() {
        let table = (a ^ b ^ c) as u8;
        let index = |bit: u32| (a >> bit & 1) << 2 | (b >> bit & 1) << 1 | c >> bit & 1;
        assert_eq!(int::lop3(a, b, c, table), (0..32).map(|bit| u32::from(table >> index(bit) & 1) << bit).sum());

        let carries = [table & 1 != 0, table & 2 != 0];
        let sum: u64 = [a, b, c, carries[0].into(), carries[1].into()].map(u64::from).iter().sum();
        assert_eq!(int::add3(a, b, c, carries), (sum as u32, [sum >> 32 > 0, sum >> 32 > 1]));

        let bytes = [a.to_le_bytes(), b.to_le_bytes()].concat();
        let pick = |nibble: u32| (bytes[nibble as usize & 7] as i8 >> if nibble & 8 != 0 { 7 } else { 0 }) as u8;
        assert_eq!(int::permute(a, b, c).to_le_bytes(), [0, 4, 8, 12].map(|at| pick(c >> at)));

        let dot: i32 = (0..4).map(|index| i32::from(bytes[index] as i8) * i32::from(bytes[index + 4])).sum();
        assert_eq!(int::dp4a(a, b, c, [true, false]), c.wrapping_add_signed(dot));
    }
}
