//! How many registers compiled kernels take, and that they are still right when there are too few.

use object::{Cubin, Function};

use crate::sandbox::Sandbox;

/// Stores the numbers from `first`, loads them all, and only then sums them, so that all are live at once.
fn crowd(first: u32, count: u32) -> String {
    let each = |line: &dyn Fn(u32) -> String| (first..first + count).map(line).collect::<String>();
    each(&|n| format!("st.volatile.global.u32 [%out+8], {n}; ld.volatile.global.u32 %v{n}, [%out+8];\n"))
        + &each(&|n| format!("st.volatile.global.u32 [%out+8], %v{n}; add.u32 %sum, %sum, %v{n};\n"))
}

fn kernel(directives: &str, body: &str) -> String {
    format!(
        ".version 8.8\n.target sm_90a\n.address_size 64\n.visible .entry k(.param .u64 out) {directives} {{
        .reg .b32 %v<300>, %sum; .reg .b64 %out; .reg .pred %other;
        ld.param.u64 %out, [out]; mov.u32 %sum, %tid.x; setp.ne.u32 %other, %sum, 0;
        {body} st.global.u32 [%out], %sum; ret; }}"
    )
}

/// Compiles a kernel and verifies it. Also gives what it stores in the first word, as one thread.
fn build(directives: &str, flags: &str, body: &str) -> (Function, String) {
    let sandbox = Sandbox::new();
    sandbox.write("k.ptx", kernel(directives, body));
    sandbox.output(&format!("warpsmith compile {flags} k.ptx -o k.cubin && warpsmith verify k.cubin"));
    let printed = sandbox.output("warpsmith launch k.cubin --grid 1 --block 1 out:u32:3");
    let sum = printed.split(|c: char| !c.is_ascii_digit()).filter(|word| !word.is_empty()).rev().nth(2).unwrap();
    (Cubin::read(&sandbox.read("k.cubin")).unwrap().functions.remove(0), sum.into())
}

#[test]
fn keeps_to_the_limit_that_ptxas_derives() {
    // The counts are those of ptxas 12.9 for the same kernel.
    for (directives, flags, registers) in [
        (".maxnreg 40", "", 40),
        ("", "-maxrregcount 56", 56),
        (".maxntid 1024", "", 64),
        (".maxntid 256 .minnctapersm 3", "-maxrregcount 32", 80),
        (".maxntid 96 .minnctapersm 7", "", 80),
    ] {
        let (kernel, sum) = build(directives, flags, &crowd(0, 100));
        assert_eq!((kernel.registers, kernel.frame_size > 0, &*sum), (registers, true, "4950"), "{directives} {flags}");
    }
    // Any launch bound sets the flag aside.
    let (kernel, sum) = build(".maxntid 256", "-maxrregcount 32", &crowd(0, 100));
    assert_eq!((kernel.registers <= 128, kernel.frame_size, &*sum), (true, 0, "4950"));
}

#[test]
fn follows_setmaxnreg() {
    let roles = |few: u32| {
        let (many, few) = (crowd(0, 200), crowd(200, few));
        format!(
            "@%other bra FEW; setmaxnreg.inc.sync.aligned.u32 232; {many} bra DONE;
            FEW: setmaxnreg.dec.sync.aligned.u32 40; {few} DONE:"
        )
    };
    for (few, spills) in [(20, false), (50, true)] {
        let (kernel, sum) = build(".maxntid 384 .minnctapersm 1", "", &roles(few));
        assert_eq!((kernel.registers, kernel.frame_size > 0, &*sum), (168, spills, "19900"));
    }
}

#[test]
fn loops_nest_up_to_the_limit() {
    let nest = |depth: u32| {
        let heads =
            (0..depth).map(|level| format!("L{level}: add.u32 %sum, %sum, 1; st.volatile.global.u32 [%out], %sum;"));
        let tails =
            (0..depth).rev().map(|level| format!("setp.eq.u32 %other, %sum, {}; @%other bra L{level};", 5000 + level));
        heads.chain(tails).collect::<String>()
    };
    assert_eq!(build("", "-arch sm_90a", &nest(1000)).1, "1000");
    let sandbox = Sandbox::new();
    sandbox.write("k.ptx", kernel("", &nest(1001)));
    let printed = sandbox.output("! warpsmith compile -arch sm_90a k.ptx 2>&1");
    assert!(printed.contains("loops nested deeper than the limit of 1000"), "{printed}");
}
