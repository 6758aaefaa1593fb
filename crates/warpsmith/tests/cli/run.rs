//! `run`, `with` and `gpus`. The programs are plain C, built by the compiler that Rust links with.

use crate::sandbox::Sandbox;

const NOTHING: &str = "warpsmith: 0 processes, 0 launches, 0 refusals, 0 findings\n";

/// Prints the number of multiprocessors, or with an argument makes a call that is refused and then crashes.
const CLIENT: &str = r#"
    #include <stdio.h>
    #include <stdlib.h>
    int cuInit(unsigned), cudaDeviceGetAttribute(int*, int, int), cuCtxGetCurrent(void**), cudaFree(void*), cuGLInit();
    int main(int argc, char** argv) {
        int count = 0;
        void* context = 0;
        if (cuInit(0) || cudaFree(0) || cuCtxGetCurrent(&context) || !context) return 3;
        if (argc > 1 && cuGLInit() == 801 && cuGLInit() == 801) abort();
        cudaDeviceGetAttribute(&count, 16, 0);
        printf("%d\n", count);
    }
"#;

fn with_client() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("client.c", CLIENT);
    sandbox.output("warpsmith run -- cc client.c -o client -lcudart -lcuda");
    sandbox
}

#[test]
fn the_program_keeps_its_streams_arguments_and_status() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(r#"echo in | warpsmith run -- sh -c 'cat; echo "$@"; exit 7' sh --gpu 'a b'"#);
    assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (Some(7), "in\n--gpu a b\n", NOTHING));
    assert_eq!(sandbox.run("warpsmith run -- sh -c 'kill -SEGV $$'").status, Some(128 + 11));
    assert_eq!(sandbox.run("warpsmith run -- ./absent").status, Some(127));
    assert_eq!(sandbox.run("warpsmith with -- sh -c 'exit 9'").status, Some(9));
    let outcome = sandbox.run("warpsmith run --require-launches -- true");
    assert!(outcome.status == Some(1) && outcome.stderr.ends_with(NOTHING), "{outcome:?}");
}

#[test]
fn a_signal_to_run_reaches_the_program() {
    let script = "trap 'exit 5' TERM; kill -TERM $PPID; while :; do sleep 0.05; done";
    let outcome = Sandbox::new().run(&format!(r#"warpsmith run -- sh -c "{}""#, script.replace('$', r"\$")));
    assert_eq!((outcome.status, &*outcome.stderr), (Some(5), NOTHING));
}

#[test]
fn children_get_the_profile_and_report_even_if_they_crash_unheard() {
    let sandbox = with_client();
    let line = "warpsmith run --set core.count=3 --stats s.json -- sh -c 'exec 2>&-; client; client refuse; true'";
    let outcome = sandbox.run(line);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "3\n"));
    let ending = "cuGLInit is not supported\nwarpsmith: 2 processes, 0 launches, 1 refusal, 0 findings\n";
    assert!(outcome.stderr.ends_with(ending), "{}", outcome.stderr);
    let statistics: serde_json::Value = serde_json::from_slice(&sandbox.read("s.json")).unwrap();
    assert_eq!(statistics["profile"]["core"]["count"], 3);
    assert_eq!(statistics["refusals"][0]["pid"], statistics["processes"][1]);

    let edit = "warpsmith gpus h100 | sed 's/^count = 132/count = 5/' > mine.toml";
    assert_eq!(sandbox.output(&format!("{edit}; warpsmith run --gpu mine.toml -- client")), "5\n");
    assert_eq!(sandbox.run("CUDA_VISIBLE_DEVICES= warpsmith run -- client").status, Some(3));
}

#[test]
fn first_runs_may_race_and_leave_only_a_private_cache() {
    let sandbox = with_client();
    let runs = "for i in 1 2 3 4 5 6; do warpsmith run -- client & done; wait";
    assert_eq!(sandbox.output(&format!("rm -r .cache; mkdir tmp; export TMPDIR=$PWD/tmp; {runs}")), "132\n".repeat(6));
    assert_eq!(
        sandbox.output("ls -A tmp; stat -c %a .cache/warpsmith; ls -A .cache/warpsmith | grep -c '^[.l]'"),
        "700\n1\n"
    );
    // A cache that others can write to, or whose name would split a search path, is passed over.
    let elsewhere = r#"TMPDIR=$PWD/tmp warpsmith run -- sh -c 'client; echo "$LD_PRELOAD"'"#;
    for spoil in ["export XDG_CACHE_HOME=$PWD/a:b", "chmod 777 .cache/warpsmith"] {
        let printed = sandbox.output(&format!("{spoil}; {elsewhere}"));
        assert!(printed.starts_with(&format!("132\n{}/warpsmith-", sandbox.path("tmp").display())), "{printed}");
    }
}

#[test]
fn with_provides_ptxas_even_without_a_toolkit() {
    let line = r#"warpsmith with -- sh -c 'realpath "$(command -v ptxas)"; ptxas --version; $TRITON_PTXAS_PATH -V'"#;
    let printed = Sandbox::new().output(line);
    assert!(printed.lines().next().unwrap().ends_with("/bin/ptxas"), "{printed}");
    assert_eq!(printed.matches("ptxas: warpsmith").count(), 2, "{printed}");
}

#[test]
fn bad_options_are_refused_before_the_program_starts() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("--gpu gtx9000", "`gtx9000`"),
        ("--gpu absent.toml", "absent.toml"),
        ("--set core.cuont=1", "`cuont`"),
        ("--set launch.threads=4096", "launch.threads is 4096"),
        ("--report absent/r.html", "absent/r.html"),
        ("--stats absent/s.json", "absent/s.json"),
    ] {
        sandbox.refuses(&format!("warpsmith run {options} -- touch ran"), cause);
    }
    let both = sandbox.output("! warpsmith run --check --timing -- touch ran 2>&1");
    assert!(both.contains("'--check' cannot be used with '--timing'"), "{both}");
    sandbox.refuses("warpsmith gpus gtx9000", "`gtx9000`");
    assert!(sandbox.output("warpsmith gpus").lines().any(|line| line.starts_with("h100 ") && line.contains("sm_90")));
}

#[test]
fn nvidia_smi_describes_the_gpus_of_the_run() {
    let sandbox = Sandbox::new();
    let smi = |arguments: &str| sandbox.run(&format!("warpsmith run --gpu t4 --devices 2 -- nvidia-smi {arguments}"));
    let listed = smi("-L").stdout;
    assert!(listed.lines().count() == 2 && listed.contains("GPU 1: Tesla T4 (UUID: GPU-a1"), "{listed}");
    let queried = smi("--query-gpu=index,compute_cap,memory.used,power.draw --format=csv -i 1").stdout;
    assert_eq!(queried, "index, compute_cap, memory.used [MiB], power.draw\n1, 7.5, 0 MiB, [N/A]\n");
    assert_eq!(smi("--query-gpu=memory.used --format=csv,noheader,nounits").stdout, "0\n0\n");
    assert!(smi("").stdout.contains("CUDA Version: 13.0"));
    assert_eq!([smi("--query-gpu=colour --format=csv").status, smi("-L -i 2").status], [Some(2), Some(6)]);
}
