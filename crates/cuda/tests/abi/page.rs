//! Keeps the page that lists the entry points true.

use std::fs;

use warpsmith_cuda::entry_points;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cuda-entry-points.md");
const WIDTH: usize = 120;
const INTRODUCTION: &str = "# CUDA entry points

Every symbol that the libraries export. Calling a refused one prints its name and returns error 801, not supported.
A `_ptsz` or `_ptds` twin goes with its plain name. [The CUDA API](cuda-api.md) says how the calls behave.
`WARPSMITH_UPDATE=1 cargo test -p warpsmith-cuda page` writes this page.
";

fn library(name: &str) -> &'static str {
    if name.trim_start_matches('_').starts_with("cuda") {
        "libcudart.so.12 and libcudart.so.13"
    } else {
        "libcuda.so.1"
    }
}

fn page() -> String {
    let mut page = String::from(INTRODUCTION);
    let listed: Vec<_> =
        entry_points().filter(|entry| !entry.name.contains("_pt") && !entry.name.contains("_v13")).collect();
    for entries in listed.chunk_by(|a, b| library(a.name) == library(b.name)) {
        page += &format!("\n## {}\n", library(entries[0].name));
        for (heading, works) in [("Working", true), ("Refused", false)] {
            let names: Vec<&str> =
                entries.iter().filter(|entry| entry.works == works).map(|entry| entry.name).collect();
            page += &format!("\n### {heading} ({})\n\n```text", names.len());
            let mut column = WIDTH;
            for name in names {
                column = if column + name.len() < WIDTH { column + 1 } else { 0 };
                page += if column == 0 { "\n" } else { " " };
                page += name;
                column += name.len();
            }
            page += "\n```\n";
        }
    }
    page
}

#[test]
fn the_list_of_entry_points_is_current() {
    if std::env::var_os("WARPSMITH_UPDATE").is_some() {
        fs::write(PATH, page()).unwrap();
    }
    assert!(fs::read_to_string(PATH).unwrap() == page(), "run `WARPSMITH_UPDATE=1 cargo test -p warpsmith-cuda page`");
}
