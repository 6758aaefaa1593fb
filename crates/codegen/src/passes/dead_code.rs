//! Removes the instructions and block parameters that nothing needs. Selection leaves many: whatever a later
//! instruction folded into itself, and the unused halves of 64-bit values.

use crate::machine::{BlockId, Function, InstId, Reg};

#[derive(Clone, Copy)]
enum Origin {
    Inst(InstId),
    Parameter { block: u32, position: u32 },
}

pub fn remove<O>(function: &mut Function<O>) {
    let mut origins = vec![Origin::Inst(0); function.register_count()];
    let mut jumps_to: Vec<Vec<BlockId>> = vec![Vec::new(); function.blocks.len()];
    let mut kept = vec![false; function.insts.len()];
    let mut work: Vec<Reg> = Vec::new();
    for (id, block) in function.blocks.iter().enumerate() {
        for (position, parameter) in block.parameters.iter().enumerate() {
            origins[parameter.index()] = Origin::Parameter { block: id as u32, position: position as u32 };
        }
        for &inst in &block.insts {
            function.definitions(inst).for_each(|result| origins[result.index()] = Origin::Inst(inst));
            if function.inst(inst).traits.has_effect() {
                kept[inst as usize] = true;
                work.extend(function.uses(inst));
            }
        }
        if !block.arguments.is_empty() {
            jumps_to[block.successors[0]].push(id);
        }
    }

    let mut needed = vec![false; function.register_count()];
    while let Some(reg) = work.pop() {
        if std::mem::replace(&mut needed[reg.index()], true) {
            continue;
        }
        match origins[reg.index()] {
            Origin::Inst(inst) if !std::mem::replace(&mut kept[inst as usize], true) => {
                work.extend(function.uses(inst))
            }
            Origin::Inst(_) => {}
            Origin::Parameter { block, position } => {
                let jumps = jumps_to[block as usize].iter();
                let arguments = jumps.map(|&from| function.blocks[from].arguments[position as usize]);
                work.extend(arguments.filter(|argument| argument.is_defined()));
            }
        }
    }

    for (id, jumps) in jumps_to.iter().enumerate() {
        let mut parameters = std::mem::take(&mut function.blocks[id].parameters);
        for &from in jumps {
            let mut matching = parameters.iter();
            function.blocks[from].arguments.retain(|_| matching.next().is_some_and(|reg| needed[reg.index()]));
        }
        parameters.retain(|parameter| needed[parameter.index()]);
        function.blocks[id].parameters = parameters;
        function.blocks[id].insts.retain(|&inst| kept[inst as usize]);
    }
    // An unused scalar result goes to the op's own filler, which discards it.
    for inst in (0..function.insts.len()).filter(|&inst| kept[inst]) {
        for result in &mut function.refs[function.insts[inst].results()] {
            if result.width == 1 && result.reg.is_defined() && !needed[result.reg.index()] {
                result.reg = Reg::UNDEFINED;
            }
        }
    }
}
