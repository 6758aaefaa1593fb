//! Profiles, timelines and GPGPU-Sim's formats. The tests of the vendor suite open the pages in a browser.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

pub const STRIDED: &str = include_str!("strided.ptx");

/// Six blocks of two warps.
fn launch(options: &str, global_stride: u32, shared_stride: u32) -> String {
    let arguments = format!("out:u32:2048=out.npy u32:{global_stride} u32:{shared_stride}");
    format!("warpsmith launch --gpu v100 --set core.count=2 {options} k.ptx --grid 3,2 --block 64 {arguments}")
}

fn with_kernel() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.ptx", STRIDED);
    sandbox
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

fn runs_in(sandbox: &Sandbox, page: &str) -> Value {
    let page = text(sandbox, page);
    serde_json::from_str(page.split_once(r#"id="data">"#).unwrap().1.split_once("</script>").unwrap().0).unwrap()
}

fn verdict(run: &Value) -> &str {
    run["strings"][run["launches"]["verdict"][0].as_u64().unwrap() as usize].as_str().unwrap()
}

#[test]
fn counts_are_those_worked_out_by_hand_with_and_without_timing() {
    let sandbox = with_kernel();
    // A warp's words lie in 4 sectors for each word of stride, up to 32, and in as many rows of a bank as the
    // stride shares factors with 32.
    for (global, shared, sectors, passes) in [(1, 1, 4, 1), (2, 6, 8, 2), (0, 0, 1, 1), (9, 32, 32, 32)] {
        for timing in ["", "--timing"] {
            sandbox.output(&launch(&format!("{timing} --report r.html"), global, shared));
            let counts = &runs_in(&sandbox, "r.html")[0]["launches"]["counts"][0];
            assert_eq!([&counts[2], &counts[4], &counts[5]], [12 * sectors, 12 * passes, 12], "{global} {timing}");
        }
    }
}

#[test]
fn a_page_names_the_line_and_keeps_its_text_as_text() {
    let sandbox = with_kernel();
    let line = "</script><!-- \"é\" & <script>";
    sandbox.write("strided.cu", format!("\u{feff}first\r\n{line}\r\nthird\r\n"));
    sandbox.output(&launch("--report a.html --stats a.json", 8, 1));
    sandbox.output(&launch("--report b.html", 1, 32));
    sandbox.write("strided.cu", "edited since");
    sandbox.output("warpsmith report a.json b.html -o both.html");
    let runs = runs_in(&sandbox, "both.html");
    assert!(verdict(&runs[0]).contains("the load at strided.cu:2 touches 32 sectors for each warp, where 4 would do"));
    assert!(verdict(&runs[1]).contains("the store at strided.cu:3 has a 32-way bank conflict"));
    for run in runs.as_array().unwrap() {
        assert_eq!(run["listings"][0]["sources"][0]["lines"], json!([[1, "first"], [2, line], [3, "third"]]));
    }
    sandbox.refuses("warpsmith report both.html a.html -o c.html", "both.html: it is a comparison already");
    sandbox.refuses("warpsmith report k.ptx -o c.html", "k.ptx: it is neither");
    sandbox.refuses("warpsmith report a.html b.html -o ./b.html", "would replace b.html");
    sandbox.refuses(&launch("--report absent/r.html", 1, 1), "its folder does not exist");
}

#[test]
fn a_watched_warp_has_one_state_in_each_cycle() {
    let sandbox = with_kernel();
    sandbox.output(&launch("--timing --timeline t.json --watch-sm 1 --stats s.json", 1, 1));
    let events: Vec<Value> = serde_json::from_slice(&sandbox.read("t.json")).unwrap();
    let launch_record = &serde_json::from_slice::<Value>(&sandbox.read("s.json")).unwrap()["launches"][0];
    let cycles = |event: &Value, key: &str| (event[key].as_f64().unwrap() * 1000.0).round() as u64;
    let kernel = events.iter().find(|event| event["cat"] == "kernel").unwrap();
    assert_eq!((&kernel["name"], cycles(kernel, "dur").into()), (&json!("strided"), launch_record["cycles"].clone()));

    let mut ends = std::collections::HashMap::new();
    let states = events.iter().filter(|event| event["cat"] == "issue" || event["cat"] == "stall");
    for event in states.clone() {
        let (start, end) = (cycles(event, "ts"), cycles(event, "ts") + cycles(event, "dur"));
        assert!(start > cycles(kernel, "ts") && end <= cycles(kernel, "ts") + cycles(kernel, "dur"));
        assert_eq!(ends.insert(event["tid"].as_u64(), end).unwrap_or(start), start, "{event}");
    }
    // Each of the two SMs has half the warps.
    assert_eq!(ends.len(), 6);
    assert_eq!(2 * states.clone().filter(|event| event["cat"] == "issue").count(), launch_record["warp_instructions"]);
    assert_eq!(states.filter(|event| event["name"] == "STS").count(), 6);
    sandbox.refuses(&launch("--timing --timeline u.json --watch-sm 2", 1, 1), "the GPU has 2 SMs");
}

#[test]
fn a_trace_has_every_warp_in_order_whatever_the_threads() {
    let sandbox = with_kernel();
    let traces = [1, 3].map(|threads| {
        sandbox.output(&launch(&format!("--threads {threads} --accel-sim-traces t{threads} --stats s.json"), 3, 1));
        text(&sandbox, &format!("t{threads}/kernel-1.traceg"))
    });
    // Allocations move from run to run.
    let without_addresses = |trace: &str| trace.split(' ').filter(|word| !word.starts_with("0x")).collect::<String>();
    assert_eq!(without_addresses(&traces[0]), without_addresses(&traces[1]));
    let values = |start| traces[0].lines().filter_map(|line| line.strip_prefix(start)).collect::<Vec<_>>();
    assert_eq!(values("thread block = "), ["0,0,0", "1,0,0", "2,0,0", "0,1,0", "1,1,0", "2,1,0"]);
    let statistics: Value = serde_json::from_slice(&sandbox.read("s.json")).unwrap();
    let listed: u64 = values("insts = ").iter().map(|count| count.parse::<u64>().unwrap()).sum();
    assert_eq!(listed, statistics["launches"][0]["warp_instructions"]);
    let loads: Vec<Vec<&str>> =
        traces[0].lines().filter(|line| line.contains(" LDG")).map(|line| line.split(' ').collect()).collect();
    // Four bytes a lane, from a base with a stride of 12.
    assert_eq!((loads.len(), loads[0][1], &loads[0][7..9], loads[0][10]), (12, "ffffffff", &["4", "1"][..], "12"));
    assert!(text(&sandbox, "t1/kernelslist.g").ends_with("kernel-1.traceg\n"));
    sandbox.refuses(&launch("--accel-sim-traces t1", 1, 1), "it holds traces already");
}

#[test]
fn gpgpu_sim_names_carry_our_figures() {
    let sandbox = with_kernel();
    let printed = sandbox.output(&launch("--timing --gpgpu-sim-stats --stats s.json", 8, 1));
    let launch = &serde_json::from_slice::<Value>(&sandbox.read("s.json")).unwrap()["launches"][0];
    let value =
        |name: &str| printed.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = ")).unwrap();
    let instructions = launch["warp_instructions"].as_u64().unwrap();
    assert_eq!(value("gpu_tot_sim_cycle"), launch["cycles"].to_string());
    assert_eq!(value("gpgpu_n_tot_w_icount"), instructions.to_string());
    assert_eq!(value("gpu_tot_sim_insn"), (32 * instructions).to_string());
    assert_eq!(value("Total_core_cache_stats_breakdown[GLOBAL_ACC_R][TOTAL_ACCESS]"), "384");
    assert!(
        printed.contains(&format!("\tW31:0\tW32:{instructions}\n")) && printed.ends_with("*** exit detected ***\n")
    );
}

const CONFIGURATION: &str = r#"# A comment
-gpgpu_compute_capability_major 7 -gpgpu_compute_capability_minor 5
-gpgpu_n_clusters 3 # another
-gpgpu_n_cores_per_cluster 2
-gpgpu_clock_domains 1000.0:1000.0:500.0:2000.0
-gpgpu_n_mem 4
-gpgpu_n_sub_partition_per_mchannel 2
-gpgpu_cache:dl2 S:64:128:16,L:B:m:L:P,A:192:4,32:0,32
-gpgpu_dram_timing_opt "nbk=16:CCD=1:RCD=24:RP=20:RC=80:
                        CL=12"
-gpgpu_scheduler two_level_active:6:0:1
-icnt_flit_size 40
"#;

#[test]
fn a_configuration_of_gpgpu_sim_becomes_a_profile() {
    let sandbox = with_kernel();
    sandbox.write("my.config", CONFIGURATION);
    let imported = sandbox.run("warpsmith gpus --import my.config | tee my.toml");
    assert_eq!(imported.stderr, "warpsmith: these options have no counterpart: -icnt_flit_size\n");
    sandbox.output("warpsmith launch --gpu my.toml --timing --stats s.json k.ptx out:u32:1 u32:1 u32:1");
    let profile = &serde_json::from_slice::<Value>(&sandbox.read("s.json")).unwrap()["profile"];
    let expected = json!({
        "/arch": "sm_75", "/core/count": 6, "/core/scheduler": "two-level", "/pipeline/active_warps": 6,
        "/memory/l2": 1 << 20, "/l2/bandwidth": 128, "/memory/bus_bits": 128, "/dram/activate_ns": 22,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(profile.pointer(key), Some(value), "{key}");
    }

    sandbox.write("my.config", format!("\u{feff}{}", CONFIGURATION.replace('\n', "\r\n")));
    assert_eq!(sandbox.output("warpsmith gpus --import my.config"), imported.stdout);
    let mistakes = [
        ("clusters 3", "clusters three", "line 3: -gpgpu_n_clusters three"),
        ("clusters 3", "clusters 0", "line 3: -gpgpu_n_clusters 0: core.count is 0"),
        ("CL=12\"", "CL=12", "line 9: a quote is left open"),
        ("-gpgpu_n_mem 4", "gpgpu_n_mem 4", "line 6: expected an option"),
    ];
    for (right, wrong, cause) in mistakes {
        sandbox.write("my.config", CONFIGURATION.replace(right, wrong));
        sandbox.refuses("warpsmith gpus --import my.config", cause);
    }
    let line = imported.stdout.lines().position(|line| line.starts_with("count = 6")).unwrap() + 1;
    sandbox.write("my.toml", imported.stdout.replace("count = 6", "count = 0"));
    sandbox.refuses("warpsmith run --gpu my.toml -- true", &format!("my.toml: line {line}: core.count is 0"));
}
