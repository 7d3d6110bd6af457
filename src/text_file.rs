//! Reads the files that an operator names: the config, passwords and certificates.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

const LARGEST: u64 = 8 << 20;

/// The file's text, without a byte order mark.
pub fn read(path: &Path) -> io::Result<String> {
    // Opening a pipe waits for a writer, and a device may have no end.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    let length = File::open(path)?
        .take(LARGEST + 1)
        .read_to_end(&mut bytes)?;
    if length as u64 > LARGEST {
        let why = format!("it is larger than {} MiB", LARGEST >> 20);
        return Err(io::Error::other(why));
    }
    let text = str::from_utf8(&bytes).map_err(|_| io::Error::other("it is not valid UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
