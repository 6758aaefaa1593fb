//! Pages that work offline: one file with its style, its scripts and its data.
//!
//! The data is JSON, which the scripts put on the page as text nodes only. A stored page is also the input of a
//! comparison, so later releases may add keys to a run's data, but change none.

mod run;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::Statistics;

const DATA_START: &str = r#"<script type="application/json" id="data">"#;
const DATA_END: &str = "</script>";

const COMMON_STYLE: &str = include_str!("assets/common.css");
const COMMON_SCRIPT: &str = include_str!("assets/common.js");
const PROFILE_STYLE: &str = include_str!("assets/profile.css");
const PROFILE_SCRIPT: &str = concat!(
    include_str!("assets/run.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/code.js"),
    include_str!("assets/launch.js"),
    include_str!("assets/profile.js"),
);

/// One run, ready to be shown.
#[derive(Serialize)]
pub struct Run(Box<RawValue>);

impl Run {
    /// The `title` says what ran.
    pub fn new(statistics: &Statistics, title: &str) -> Run {
        Run(serde_json::value::to_raw_value(&run::Run::new(statistics, title)).expect("every key is a string"))
    }

    /// Reads the profile of one run, or a statistics file, which then gets the `title`.
    pub fn read(text: &str, title: &str) -> Result<Run, String> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim_start().starts_with('{') {
            let statistics =
                serde_json::from_str(text).map_err(|error| format!("it is not a statistics file: {error}"))?;
            return Ok(Run::new(&statistics, title));
        }
        let data = text.split_once(DATA_START).and_then(|(_, rest)| rest.split_once(DATA_END));
        let runs = data.and_then(|(data, _)| serde_json::from_str::<Vec<Box<RawValue>>>(data).ok());
        let runs = runs.ok_or("it is neither a page from --report nor a file from --stats")?;
        let [run] = <[_; 1]>::try_from(runs).map_err(|_| "it is a comparison already")?;
        #[derive(serde::Deserialize)]
        struct Header {
            format: u32,
        }
        match serde_json::from_str(run.get()) {
            Ok(Header { format: run::FORMAT }) => Ok(Run(run)),
            _ => Err(format!("this release reads only pages of format {}", run::FORMAT)),
        }
    }
}

/// The profile of one run, or the comparison of a baseline with a second run.
pub fn profile(runs: &[Run]) -> String {
    assemble(PROFILE_STYLE, PROFILE_SCRIPT, &runs)
}

pub(crate) fn sweep(table: &crate::sweep::Table) -> String {
    assemble(include_str!("assets/sweep.css"), include_str!("assets/sweep.js"), table)
}

fn assemble(style: &str, script: &str, data: &impl Serialize) -> String {
    // In JSON a `<` is always inside a string. Without any, no text can end the element or open a comment.
    let data = serde_json::to_string(data).expect("every key is a string").replace('<', "\\u003c");
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>warpsmith</title>
<style>
{COMMON_STYLE}{style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
{DATA_START}{data}{DATA_END}
<script type="module">
{COMMON_SCRIPT}{script}</script>
</body>
</html>
"#
    )
}
