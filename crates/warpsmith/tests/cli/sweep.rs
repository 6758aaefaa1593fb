//! `sweep` on local cores. The vendor suite runs it under Slurm.

use crate::profiling::STRIDED;
use crate::sandbox::Sandbox;

const PLAN: &str = r#"gpus = ["v100"]

[settings]
core.scheduler = ["lrr", "gto"]
"core.count" = 2

[[program]]
launch = "k.ptx --grid 4 --block 64 out:u32:2048=out.npy u32:8 u32:1"
name = "first"

[[program]]
name = "second"
launch = ["copy.ptx", "--block", "32", "out:u32:32", "u32:1", "u32:1"]
"#;

fn with_plan(plan: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.output("mkdir in");
    sandbox.write("in/k.ptx", STRIDED);
    sandbox.write("in/copy.ptx", STRIDED);
    sandbox.write("in/plan.toml", plan);
    sandbox
}

fn table(sandbox: &Sandbox) -> String {
    String::from_utf8(sandbox.read("in/plan.sweep/results.csv")).unwrap()
}

#[track_caller]
fn sweep(sandbox: &Sandbox, options: &str, summary: &str) {
    let outcome = sandbox.run(&format!("warpsmith sweep in/plan.toml {options}"));
    assert!(outcome.stderr.contains(summary), "{outcome:?}");
    assert_eq!(outcome.status, Some(i32::from(!summary.contains(" 0 failed"))));
}

#[test]
fn a_rerun_does_only_what_is_missing_or_changed() {
    let sandbox = with_plan(PLAN);
    sweep(&sandbox, "", "ran 4 of 4 jobs, 0 failed");
    let first = table(&sandbox);
    let rows: Vec<Vec<&str>> = first.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(
        rows[0][..8],
        ["program", "gpu", "core.scheduler", "core.count", "status", "launches", "warp_instructions", "cycles"]
    );
    assert_eq!(rows[2][..6], ["first", "v100", "gto", "2", "ok", "1"]);
    let alone =
        "--gpu v100 --set core.count=2 --set core.scheduler=gto k.ptx --grid 4 --block 64 out:u32:2048 u32:8 u32:1";
    sandbox.output(&format!("cd in; warpsmith launch --timing --stats s.json {alone}"));
    let statistics: serde_json::Value = serde_json::from_slice(&sandbox.read("in/s.json")).unwrap();
    assert_eq!(rows[2][7], statistics["launches"][0]["cycles"].to_string());

    sandbox.write("in/plan.toml", format!("\u{feff}{}", PLAN.replace('\n', "\r\n")));
    sweep(&sandbox, "", "ran 0 of 4 jobs, 0 failed");
    assert_eq!(table(&sandbox), first);
    sandbox.write("in/copy.ptx", STRIDED.replace("bar.sync 0;", ""));
    sandbox.write("in/plan.toml", PLAN.replace(r#""gto""#, r#""gto", "two-level""#));
    let due = sandbox.output("warpsmith sweep in/plan.toml --dry-run");
    assert_eq!(due.lines().map(|line| &line[..5]).collect::<Vec<_>>(), ["first", "secon", "secon", "secon"]);
}

#[test]
fn a_killed_sweep_resumes_to_the_same_table() {
    // While the file `armed` exists, this program kills the sweep that it is part of, and then waits to be ended.
    let killer = r#"
        [[program]]
        name = "killer"
        run = ["sh", "-c", "if rm armed; then echo $$ > waiter; kill -KILL $(cat ../sweep); exec sleep 60; fi; exit 3"]
    "#;
    let sandbox = with_plan(&PLAN.replacen("\n[[program]]\nname", &format!("{killer}\n[[program]]\nname"), 1));
    sweep(&sandbox, "--out whole", "ran 6 of 6 jobs, 2 failed");
    let killed = sandbox.run("touch in/armed; sh -c 'echo $$ > sweep; exec warpsmith sweep --jobs 1 in/plan.toml'");
    assert_eq!(killed.status, Some(128 + 9));
    sweep(&sandbox, "", "ran 4 of 6 jobs, 2 failed");
    assert_eq!(table(&sandbox), sandbox.output("cat whole/results.csv"));
    let state = sandbox.run("cut -d ' ' -f 3 /proc/$(cat in/waiter)/stat").stdout;
    assert!(matches!(state.trim(), "" | "Z"), "the killed sweep left a program running");
}

#[test]
fn a_failed_job_shows_with_its_log_and_names_stay_text() {
    let plan = r#"
        timing = false
        [[program]]
        name = "=cmd|' /C calc'!A0, \"quoted\"\n</script>"
        run = ["sh", "-c", "echo \"$0 $WORD\"; exit 3", "$(touch hacked)"]
        env = { WORD = "</script>" }
    "#;
    let sandbox = with_plan(plan);
    sweep(&sandbox, "", "ran 1 of 1 jobs, 1 failed");
    let table = table(&sandbox);
    let row = table.split_once('\n').unwrap().1;
    assert!(row.starts_with("\"'=cmd|' /C calc'!A0, \"\"quoted\"\"\n</script>\",h100,exit status 3,,"), "{row}");
    let log = sandbox.read(&format!("in/plan.sweep/{}", row.trim().rsplit(',').next().unwrap()));
    assert!(log.starts_with(b"$(touch hacked) </script>\n") && !sandbox.path("in/hacked").exists());
    let page = String::from_utf8(sandbox.read("in/plan.sweep/index.html")).unwrap();
    assert!(page.matches("</script>").count() == 2 && page.contains(r"$(touch hacked) \u003c/script>"));
    sweep(&sandbox, "", "ran 0 of 1 jobs, 1 failed");
    sweep(&sandbox, "--retry", "ran 1 of 1 jobs, 1 failed");
}

#[test]
fn a_job_that_takes_too_long_is_ended() {
    let sandbox = with_plan("timeout = 1\n[[program]]\nrun = 'sleep 60'");
    sweep(&sandbox, "", "sleep 60 on h100: timed out");
    assert_eq!(sandbox.output("warpsmith sweep in/plan.toml --dry-run"), "sleep 60 on h100\n");
}

#[test]
fn a_mistake_in_a_plan_has_its_line() {
    let mistakes = [
        ("gpus", "gpu", "line 1: unknown field `gpu`"),
        ("v100", "v101", "line 1: there is no GPU profile `v101`"),
        ("\"gto\"", "\n\"got\"", "line 5: --set core.scheduler=got"),
        ("\"gto\"", "\"lrr\"", "line 4: core.scheduler lists `lrr` twice"),
        ("core.count", "core.cuont", "line 5: --set core.cuont=2"),
        ("\" = 2", "\" = [2, 0]", "line 5: v100: core.count is 0"),
        ("\" = 2", "\" = []", "line 5: core.count lists nothing"),
        ("launch = \"k.ptx", "launch = \"'k.ptx", "line 8: a quote is left open"),
        ("name = \"first\"", "inputs = [\"absent\"]", "line 9: there is no file absent"),
        ("\"second\"", "\"first\"", "line 11: two programs are called `first`"),
        ("\"second\"", "second", "line 12: "),
    ];
    let sandbox = with_plan("");
    for (right, wrong, cause) in mistakes {
        sandbox.write("in/plan.toml", PLAN.replacen(right, wrong, 1).replace('\n', "\r\n"));
        sandbox.refuses("warpsmith sweep in/plan.toml", &format!("in/plan.toml: {cause}"));
    }
}
