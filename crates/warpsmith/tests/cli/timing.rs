use crate::launch::KERNELS;
use crate::sandbox::Sandbox;

/// Stores one of two values, which a compiler can select without a branch.
const CHOICE: &str = "\
.version 8.0
.target sm_70
.address_size 64
.visible .entry choose(.param .u64 data)
{
    .reg .u32 i, x; .reg .u64 p; .reg .pred odd;
    ld.param.u64 p, [data];
    mov.u32 i, %tid.x;
    and.b32 x, i, 1;
    setp.ne.u32 odd, x, 0;
    @odd bra other;
    mul.lo.u32 x, i, 7;
    bra done;
other:
    xor.b32 x, i, 9;
done:
    mad.wide.u32 p, i, 4, p;
    st.global.u32 [p], x;
    ret;
}
";

fn launch(sandbox: &Sandbox, arguments: &str) -> serde_json::Value {
    let line =
        format!("warpsmith launch --timing --monitor --stats s.json {arguments} >/dev/null 2>summary; cat s.json");
    serde_json::from_str::<serde_json::Value>(&sandbox.output(&line)).unwrap()["launches"][0].take()
}

#[test]
fn a_timed_launch_has_its_cycles_in_the_statistics_and_the_summary() {
    let sandbox = Sandbox::new();
    sandbox.write("k.ptx", KERNELS);
    let timed = launch(&sandbox, "--per-instruction k.ptx scale --block 64 f32:2 out:f32:64");
    assert!(sandbox.output("cat summary").starts_with(&format!("warpsmith: scale: {} cycles", timed["cycles"])));
    let instructions = timed["timing"]["instructions"].as_array().unwrap();
    assert_eq!(timed["warp_instructions"], 2 * instructions.len());
    assert_eq!(timed["timing"]["counts"]["sectors"], 16);

    let skipped = launch(&sandbox, "--timing-kernel count k.ptx scale --block 64 f32:2 out:f32:64");
    assert!(skipped["cycles"].is_null() && sandbox.output("cat summary").contains("no launch was timed"));
}

#[test]
fn without_if_conversion_a_short_branch_diverges() {
    let sandbox = Sandbox::new();
    sandbox.write("k.ptx", CHOICE);
    sandbox.output("warpsmith compile -arch sm_90 --if-conversion=false k.ptx -o k.cubin");
    for (code, divergent) in [("k.ptx", 0), ("--set core.if_conversion=false k.ptx", 1), ("k.cubin", 1)] {
        let timed = launch(&sandbox, &format!("{code} --block 32 out:u32:32"));
        assert_eq!(timed["timing"]["counts"]["divergent"], divergent, "{code}");
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    let sandbox = Sandbox::new();
    for (options, cause) in
        [("--timing --set core.scheduler=fifo", "`fifo`"), ("--timing --set core.threads=4096", "core.threads is 4096")]
    {
        sandbox.refuses(&format!("warpsmith run {options} -- touch ran"), cause);
    }
    assert!(sandbox.run("warpsmith run --timing --timing-launches 5-3 -- true").stderr.contains("such as 3-5"));
}
