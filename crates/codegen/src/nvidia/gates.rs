//! Truth tables as the one or two gates that `LOP` and `PSETP` have.

use std::sync::LazyLock;

use sass::Bitwise;

use super::op::SOURCE_TABLES;

/// `(first functions[0] second) functions[1] third`.
#[derive(Clone, Copy)]
pub struct Gates {
    /// Each is a source's index and whether it is inverted. The third is left out if two will do, and the first if one.
    pub inputs: [Option<(usize, bool)>; 3],
    pub functions: [Bitwise; 2],
}

const FUNCTIONS: [Bitwise; 3] = [Bitwise::And, Bitwise::Or, Bitwise::Xor];

/// The simpler gates come later, and so take the place of the others.
static BY_TABLE: LazyLock<[Option<Gates>; 256]> = LazyLock::new(|| {
    let mut by_table = [None; 256];
    let inputs = |index: usize| [true, false].map(|inverted| Some((index % 3, inverted)));
    let mut add = |inputs, functions| {
        let gates = Gates { inputs, functions };
        by_table[usize::from(gates.table())] = Some(gates);
    };
    for with_third in [true, false] {
        for (index, inner) in (0..3).flat_map(|index| FUNCTIONS.map(|function| (index, function))) {
            for (a, b) in inputs(index).into_iter().flat_map(|a| inputs(index + 1).map(|b| (a, b))) {
                for (c, outer) in inputs(index + 2).into_iter().flat_map(|c| FUNCTIONS.map(|outer| (c, outer))) {
                    add([a, b, c.filter(|_| with_third)], [inner, if with_third { outer } else { Bitwise::And }]);
                }
            }
        }
    }
    (0..3).flat_map(inputs).for_each(|only| add([None, only, None], [Bitwise::Second, Bitwise::And]));
    by_table
});

impl Gates {
    /// Gives nothing for a constant, and for a function such as a choice or a majority.
    pub fn of(table: u8) -> Option<Gates> {
        BY_TABLE[usize::from(table)]
    }

    fn table(self) -> u8 {
        let table =
            |(index, inverted): (usize, bool)| if inverted { !SOURCE_TABLES[index] } else { SOURCE_TABLES[index] };
        let [a, b, c] = self.inputs.map(|input| input.map_or(0xff, table));
        let apply = |function, a: u8, b: u8| match function {
            Bitwise::And => a & b,
            Bitwise::Or => a | b,
            Bitwise::Xor => a ^ b,
            Bitwise::Second => b,
        };
        apply(self.functions[1], apply(self.functions[0], a, b), c)
    }
}
