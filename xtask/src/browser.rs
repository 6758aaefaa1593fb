//! Opens our pages in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process;

pub const PACKAGES: [(&str, &str); 1] = [("chromium-headless-shell", "/usr/bin/chromium-headless-shell")];

/// Runs before the page's own script.
const PROLOGUE: &str = "<script>window.errors = []; for (const kind of ['error', 'securitypolicyviolation']) \
                        addEventListener(kind, event => errors.push(event.message ?? event.blockedURI), true)</script>";
const HELPERS: &str = "const all = selector => [...document.querySelectorAll(selector)];
                       const texts = selector => all(selector).map(element => element.textContent);
                       const set = (element, value, event) => {
                           element.value = value;
                           element.dispatchEvent(new Event(event));
                       };";
const MARK: &str = "data-answer=\"";

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub width: u32,
    pub is_dark: bool,
}

impl Window {
    pub const WIDE: Window = Window { width: 1440, is_dark: false };
    pub const NARROW_AND_DARK: Window = Window { width: 390, is_dark: true };
}

/// Runs the body of a function on the page, once that has drawn itself, and gives what it returns.
/// Any error in a script, and any attempt to fetch something, is a failure.
pub fn evaluate(page: &Path, window: Window, body: &str) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let epilogue = format!(
        "<script type=module>{HELPERS} let answer = null;
         try {{ answer = (() => {{ {body} }})(); }} catch (error) {{ errors.push(error.stack); }}
         const json = new TextEncoder().encode(JSON.stringify({{ answer, errors }}));
         document.documentElement.replaceChildren();
         document.documentElement.dataset.answer = json.join();</script>"
    );
    let text = fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
    let copy = folder.path().join("page.html");
    fs::write(&copy, text.replacen("<body>", &format!("<body>{PROLOGUE}"), 1) + &epilogue)?;

    let mut chromium = Command::new("timeout");
    chromium.args(["120", PACKAGES[0].0, "--disable-gpu", "--disable-background-networking", "--dump-dom"]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    // SAFETY: this call has no preconditions.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    chromium.arg(format!("--window-size={},1000", window.width));
    chromium.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!window.is_dark)));
    let dom = process::output(chromium.arg(format!("file://{}", copy.display())))?;

    let bytes = dom.split_once(MARK).and_then(|(_, rest)| rest.split('"').next()).context("the page gave no answer")?;
    let bytes = bytes.split(',').map(str::parse).collect::<Result<Vec<u8>, _>>()?;
    let mut reply: Value = serde_json::from_slice(&bytes)?;
    ensure!(reply["errors"] == Value::Array(Vec::new()), "{} has errors: {}", page.display(), reply["errors"]);
    Ok(reply["answer"].take())
}
