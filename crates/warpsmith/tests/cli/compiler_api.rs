//! The `nvPTXCompiler*` API, through its example.

use crate::sandbox::Sandbox;

#[test]
fn compiling_in_process_gives_what_the_command_gives() {
    let sandbox = Sandbox::new();
    sandbox.write("example.c", include_str!("../../../../examples/compile_in_process.c"));
    sandbox.write("k.ptx", include_str!("../../../../examples/mandelbrot.ptx"));
    sandbox.output(r#"cc example.c "$(command -v warpsmith)" -o example"#);
    let ours = sandbox.run("example --gpu-name=sm_90 --verbose < k.ptx > api.cubin");
    let command = sandbox.run("ptxas --gpu-name=sm_90 --verbose k.ptx -o command.cubin");
    assert!(ours.status == Some(0) && ours.stderr.contains("registers") && ours.stderr == command.stderr, "{ours:?}");
    assert!(sandbox.read("api.cubin") == sandbox.read("command.cubin"));

    const COMPILATION_FAILURE: Option<i32> = Some(3);
    for (line, cause) in [
        ("echo '.version 8.0 nonsense' | example", "ptxas application ptx input, line 1; error"),
        ("example --maxrregcount=many < k.ptx", "'many'"),
        ("example --nonsense < k.ptx", "'--nonsense'"),
    ] {
        let outcome = sandbox.run(line);
        assert!(outcome.status == COMPILATION_FAILURE && outcome.stderr.contains(cause), "{outcome:?}");
    }
}
