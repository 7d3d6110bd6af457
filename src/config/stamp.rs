//! Tells one version of the config file from the next, through any symbolic links.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A file that is missing has the default one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    file: (u64, u64),
    length: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let stamp = std::fs::metadata(path).map(|file| Self {
            file: (file.dev(), file.ino()),
            length: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        });
        stamp.unwrap_or_default()
    }

    /// Whether the file was written in place and has shrunk, as a half-written one has.
    pub fn may_be_part_of(self, whole: Self) -> bool {
        self.file == whole.file && self.length < whole.length
    }
}
