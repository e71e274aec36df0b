//! An attempt's folder, held open. Its path may come to mean another folder, as when the run is
//! removed and started again, and nothing may be written there.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Folder(io::Result<File>);

impl Folder {
    /// If it cannot be opened, every use of it fails in the same way.
    pub fn open(path: &Path) -> Self {
        Self(File::open(path))
    }

    /// A path that leads into this very folder, for this process only.
    pub fn path(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.0.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        Ok(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into())
    }

    /// False once the folder has been moved or removed.
    pub fn is_at(&self, path: &Path) -> bool {
        let id = |folder: io::Result<Metadata>| folder.ok().map(|folder| (folder.dev(), folder.ino()));
        self.0.as_ref().is_ok_and(|own| id(own.metadata()) == id(path.metadata()))
    }

    pub fn append_to(&self, name: &str) -> io::Result<File> {
        File::options().append(true).create(true).open(self.path(name)?)
    }
}
