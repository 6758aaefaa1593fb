//! Reading input files and writing output files, with errors that name the path.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// Reads a whole file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a whole file, so that a failure leaves the old contents and never a part of the new.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    replace(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    match fs::symlink_metadata(path) {
        // Renaming over a device, a pipe or a link such as /dev/stdout would replace the thing itself.
        Ok(metadata) if !metadata.is_file() => return fs::write(path, contents),
        // A caller that made an empty temporary file for us may read it through a descriptor that it kept.
        Ok(metadata) if metadata.len() == 0 => {
            return fs::write(path, contents).inspect_err(|_| drop(fs::write(path, [])));
        }
        _ => {}
    }
    let folder = path.parent().unwrap_or(path);
    // The umask applies to these permissions, as it does to any new file.
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder).map_err(
        // The library's message would name the temporary file, which means nothing to the user.
        |error| std::io::Error::from(error.kind()),
    )?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}
