use object::{Arch, Cubin, Function, Symbol, Undefined};

use crate::sandbox::Sandbox;

/// `main.o` has a kernel that calls the function in `helper.o`.
fn sandbox() -> Sandbox {
    let function = |name: &str| Function { name: name.into(), code: vec![0; 128], ..Function::default() };
    let module = Cubin { arch: Arch::new(90), relocatable: true, ..Cubin::default() };
    let kernel = Function { is_kernel: true, calls: vec![Symbol::Undefined(0)], ..function("kernel") };
    let undefined = vec![Undefined { name: "helper".into(), space: None }];
    let sandbox = Sandbox::new();
    sandbox.write("main.o", Cubin { functions: vec![kernel], undefined, ..module.clone() }.write());
    sandbox.write(
        "helper.o",
        Cubin { functions: vec![Function { registers: 30, ..function("helper") }], ..module }.write(),
    );
    sandbox
}

#[test]
fn takes_the_flags_of_nvcc_and_finds_archives() {
    let sandbox = sandbox();
    sandbox.write("flags", "-m64 --arch=sm_90\r\n\"-L.\" -cpu-arch=X86_64\r\n");
    sandbox.output("ar rc libhelp.a helper.o");
    sandbox.output("nvlink -optf flags main.o -lhelp -l help -lm -lcudadevrt -o out --host-ccbin gcc");
    let linked = Cubin::read(&sandbox.read("out")).unwrap();
    assert_eq!((linked.relocatable, linked.functions.len(), linked.functions[0].registers), (false, 2, 30));
}

#[test]
fn bad_input_is_refused_by_cause() {
    let sandbox = sandbox();
    sandbox.write("cut.o", &sandbox.read("main.o")[..300]);
    sandbox.refuses("warpsmith link -arch sm_90 main.o -o out", "undefined reference to 'helper' in 'kernel'");
    sandbox.refuses("warpsmith link -arch sm_90 cut.o -o out", "cut.o: truncated or damaged cubin");
    sandbox.refuses("warpsmith link -arch sm_90 absent.o -o out", "cannot read absent.o");
    sandbox.refuses("warpsmith link -arch sm_90 helper.o -o absent/out", "cannot write absent/out");
    sandbox.refuses("nvlink -arch sm_80 helper.o -o out", "nvlink fatal   : helper.o has no machine code for sm_80");
    sandbox.refuses("nvlink -arch sm_90 -dlto helper.o -o out", "the option '-dlto' is not supported");
}

#[test]
fn an_unknown_openmp_entry_point_is_named_with_the_supported_version() {
    let sandbox = Sandbox::new();
    // The first is LLVM 19's, and the second has other parameters in LLVM 22.
    for name in ["__kmpc_parallel_51", "__kmpc_target_init"] {
        let ptx = format!(".version 8.0 .target sm_90 .extern .func {name}(); .entry k() {{ call {name}; }}");
        sandbox.write("old.ptx", ptx);
        sandbox.output("ptxas -c old.ptx -o old.o");
        let cause = format!("'{name}' in 'k': warpsmith's OpenMP device runtime has the interface of LLVM 22");
        sandbox.refuses("nvlink -arch sm_90 old.o -o out", &cause);
    }
}

#[test]
fn a_mode_that_we_lack_goes_to_nvidias_tool_unless_strict() {
    let sandbox = sandbox();
    sandbox.output("ln -s /bin/echo nvidia-nvlink");
    let outcome = sandbox.run("nvlink -arch sm_120 helper.o -o out");
    assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(0), "-arch sm_120 helper.o -o out\n"));
    assert!(outcome.stderr.contains("NVIDIA's nvlink takes this job"));
    sandbox.refuses("WARPSMITH_STRICT=1 nvlink -arch sm_120 helper.o -o out", "sm_120 is not supported");
    sandbox.refuses("nvlink -arch sm_90 main.o -o out", "undefined reference");
}
