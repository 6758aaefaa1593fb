//! Folders of links and small files in the user's cache.
//!
//! A folder is named after its contents and appears by one rename. So it never changes once made,
//! build systems may store its path, and any number of runs may ask for it at once.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};

#[derive(Hash)]
enum Entry {
    File(Cow<'static, [u8]>),
    Link(PathBuf),
}

/// The plan of a folder. A later entry replaces an earlier one at the same path.
#[derive(Default, Hash)]
pub struct Folder(BTreeMap<PathBuf, Entry>);

impl Folder {
    pub fn file(&mut self, path: impl Into<PathBuf>, contents: impl Into<Cow<'static, [u8]>>) {
        self.0.insert(path.into(), Entry::File(contents.into()));
    }

    pub fn link(&mut self, path: impl Into<PathBuf>, target: impl Into<PathBuf>) {
        self.0.insert(path.into(), Entry::Link(target.into()));
    }

    /// Makes the folder unless it exists, and gives its path.
    pub fn provide(&self, purpose: &str) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let cache = cache()?;
        let path = cache.join(format!("{purpose}-{:016x}", hasher.finish()));
        if !path.exists()
            && let Err(error) = self.write(&cache, &path)
            // Another run may have been quicker.
            && !path.exists()
        {
            return Err(error).with_context(|| format!("cannot create {}", path.display()));
        }
        Ok(path)
    }

    fn write(&self, cache: &Path, destination: &Path) -> io::Result<()> {
        let draft = tempfile::tempdir_in(cache)?;
        for (path, entry) in &self.0 {
            let path = draft.path().join(path);
            fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
            match entry {
                Entry::File(contents) => {
                    File::options().write(true).create_new(true).mode(0o755).open(path)?.write_all(contents)?;
                }
                Entry::Link(target) => symlink(target, path)?,
            }
        }
        fs::rename(draft.path(), destination)?;
        let _ = draft.keep();
        Ok(())
    }
}

/// The first usable one of the user's cache and a folder of their own among the temporary files.
fn cache() -> Result<PathBuf> {
    // SAFETY: this call has no preconditions.
    let user = unsafe { libc::geteuid() };
    let home = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let candidates = home.map(|home| home.join("warpsmith")).into_iter();
    let mut reasons = Vec::new();
    for path in candidates.chain([env::temp_dir().join(format!("warpsmith-{user}"))]) {
        match claim(&path, user) {
            Ok(()) => return Ok(path),
            Err(reason) => reasons.push(format!("{}: {reason}", path.display())),
        }
    }
    bail!("no folder can hold warpsmith's libraries; set XDG_CACHE_HOME ({})", reasons.join("; "))
}

/// Programs load code from this folder, so nobody else may be able to write to it.
fn claim(path: &Path, user: u32) -> Result<()> {
    let listable = |text: &str| !text.contains(|c: char| c.is_whitespace() || ":;,$\"'".contains(c));
    ensure!(path.is_absolute() && path.to_str().is_some_and(listable), "such a name cannot be put in a search path");
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let metadata = fs::symlink_metadata(path)?;
    ensure!(metadata.is_dir() && metadata.uid() == user && metadata.mode() & 0o022 == 0, "it is not a private folder");
    Ok(())
}
