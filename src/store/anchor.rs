//! Tells whether a run's path still leads to the folder that this llem took.
//!
//! The folder may be moved, or removed and another run put in its place. llem keeps one of the
//! run's files open, and looks whether that very file is still where it was.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::LOCK;

#[derive(Clone)]
pub struct Anchor {
    /// While it is open, no other file can get its inode.
    file: Arc<File>,
    id: (u64, u64),
    /// The folder's real path, and the one that the user gave, which may lead through links.
    dir: PathBuf,
    named: PathBuf,
}

impl Anchor {
    /// Holds the lock's file, which every run has from its start and which is never replaced.
    pub fn new(dir: &Path) -> io::Result<Self> {
        let file = File::open(dir.join(LOCK))?;
        let id = file.metadata().map(|found| (found.dev(), found.ino()))?;
        Ok(Self { file: Arc::new(file), id, dir: dir.canonicalize()?, named: dir.to_owned() })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn check(&self) -> Result<(), Displaced> {
        match self.is_in(&self.dir).and_then(|is_there| Ok(is_there && self.is_in(&self.named)?)) {
            Ok(true) => Ok(()),
            // Any other fault of the disk shows in the next write.
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
            _ => Err(Displaced { from: self.dir.clone(), to: self.moved_to() }),
        }
    }

    fn is_in(&self, dir: &Path) -> io::Result<bool> {
        dir.join(LOCK).metadata().map(|found| (found.dev(), found.ino()) == self.id)
    }

    fn moved_to(&self) -> Option<PathBuf> {
        let file = std::fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd())).ok()?;
        file.parent().filter(|dir| self.is_in(dir).unwrap_or(false)).map(Path::to_owned)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Displaced {
    from: PathBuf,
    /// None if the folder is gone.
    pub to: Option<PathBuf>,
}

impl std::fmt::Display for Displaced {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let from = self.from.display();
        match &self.to {
            Some(to) => write!(
                f,
                "The run's folder {from} was moved to {}; it must stay in place while it runs",
                to.display()
            ),
            None => write!(
                f,
                "The run's folder {from} was removed or replaced while it ran; nothing more is written there"
            ),
        }
    }
}

impl std::error::Error for Displaced {}
