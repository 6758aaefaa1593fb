use warpsmith_object::*;

use crate::samples::{function, relocation, variable};

fn relocatable(functions: Vec<Function>, variables: Vec<Variable>, undefined: &[(&str, Option<Space>)]) -> Cubin {
    let undefined = undefined.iter().map(|&(name, space)| Undefined { name: name.into(), space }).collect();
    Cubin { arch: Arch::new(90), relocatable: true, functions, variables, undefined, ..Cubin::default() }
}

/// Links modules after a trip through their files.
fn link(modules: &[Cubin]) -> Result<Cubin, String> {
    let mut linker = Linker::new(Arch::new(90));
    let added = modules
        .iter()
        .zip(1..)
        .try_for_each(|(module, number)| linker.add_file(&format!("{number}.o"), &module.write()));
    added.and_then(|()| linker.finish()).map_err(|error| error.to_string())
}

fn calling(name: &str, is_kernel: bool, callee: Symbol) -> Function {
    let relocations = vec![relocation(0x70, RelocationKind::CALL_SM90, callee)];
    Function { relocations, calls: vec![callee], frame_size: 8, ..function(name, is_kernel) }
}

/// Two kernels that share a helper. It addresses a shared array and dynamic memory, and one kernel has an array too.
pub fn program() -> Cubin {
    let helper = Function {
        relocations: vec![
            relocation(0x00, RelocationKind::IMMEDIATE, Symbol::Variable(0)),
            relocation(0x10, RelocationKind::IMMEDIATE, Symbol::Undefined(0)),
            relocation(0x20, RelocationKind::CONSTANT_BYTE, Symbol::Function(2)),
        ],
        constant_banks: vec![ConstantBank { bank: FUNCTION_BANK, data: vec![7; 8], relocations: Vec::new() }],
        registers: 50,
        barriers: 2,
        frame_size: 32,
        ..function("helper", false)
    };
    let mut second = calling("second", true, Symbol::Function(2));
    second.relocations.push(relocation(0, RelocationKind::IMMEDIATE, Symbol::Variable(1)));
    relocatable(
        vec![calling("first", true, Symbol::Function(2)), second, helper],
        vec![variable("common", Space::Shared, 24, &[]), variable("own", Space::Shared, 100, &[])],
        &[("dynamic", Some(Space::Shared))],
    )
}

fn immediate(function: &Function, offset: usize) -> u32 {
    u32::from_le_bytes(*function.code[offset + 4..].first_chunk().unwrap())
}

#[test]
fn kernels_agree_on_the_memory_of_a_shared_helper_and_pay_for_it() {
    let linked = link(&[program()]).unwrap();
    let [first, second, helper] = &linked.functions[..] else { panic!("{linked:?}") };
    assert_eq!([immediate(helper, 0), immediate(second, 0), immediate(helper, 0x10)], [0, 24, 128]);
    for kernel in [first, second] {
        assert_eq!((kernel.shared_size, kernel.registers, kernel.barriers, kernel.stack_size), (128, 50, 2, 40));
        assert_eq!(kernel.constant_banks[0].data, [7; 8]);
    }
    assert!(linked.variables.is_empty() && linked.undefined.is_empty() && helper.relocations.is_empty());
}

#[test]
fn the_strongest_definition_wins() {
    let defining = |linkage, size, init: &[u8]| {
        relocatable(Vec::new(), vec![Variable { linkage, ..variable("x", Space::Global, size, init) }], &[])
    };
    let winner = |modules: &[Cubin]| {
        let [only] = &link(modules).unwrap().variables[..] else { panic!("x is defined once") };
        (only.size, only.init.clone())
    };
    let (weak, strong) = (defining(Linkage::Weak, 1, &[1]), defining(Linkage::Global, 1, &[2]));
    assert_eq!(winner(&[weak.clone(), defining(Linkage::Weak, 1, &[3])]), (1, vec![1]));
    assert_eq!(winner(&[weak, strong.clone(), defining(Linkage::Common, 9, &[])]), (1, vec![2]));
    assert_eq!(winner(&[defining(Linkage::Common, 4, &[]), defining(Linkage::Common, 9, &[])]), (9, vec![]));
    assert_eq!(link(&[defining(Linkage::Local, 1, &[1]), strong.clone()]).unwrap().variables.len(), 2);
    assert_eq!(link(&[strong.clone(), strong]).unwrap_err(), "multiple definition of 'x' in 2.o, first defined in 1.o");
}

#[test]
fn only_reachable_functions_are_kept_and_need_their_callees() {
    let user =
        |callee: &str| relocatable(vec![calling("kernel", true, Symbol::Undefined(0))], Vec::new(), &[(callee, None)]);
    let library = relocatable(
        vec![calling("broken", false, Symbol::Undefined(0)), function("fine", false)],
        Vec::new(),
        &[("missing", None)],
    );
    let linked = link(&[user("fine"), library.clone()]).unwrap();
    assert_eq!(linked.functions.iter().map(|function| &function.name).collect::<Vec<_>>(), ["kernel", "fine"]);
    assert_eq!(linked.functions[0].relocations[0].symbol, Symbol::Function(1));
    assert_eq!(link(&[user("broken"), library]).unwrap_err(), "undefined reference to 'missing' in 'broken'");
    assert_eq!(link(&[user("vprintf")]).unwrap().undefined[0].name, "vprintf");
}

#[test]
fn what_cannot_run_is_refused() {
    let mut limited = program();
    limited.functions[0].register_limit = Some(32);
    assert_eq!(link(&[limited]).unwrap_err(), "'helper', which 'first' calls, needs 50 registers, and the limit is 32");
    let mut greedy = program();
    greedy.variables[1].size = 48 * 1024;
    assert!(link(&[greedy]).unwrap_err().contains("the limit is 49152"));
    assert_eq!(link(&[Cubin { arch: Arch::new(80), ..program() }]).unwrap_err(), "1.o has no machine code for sm_90");
    assert!(link(&[link(&[program()]).unwrap()]).unwrap_err().contains("not relocatable"));
}
