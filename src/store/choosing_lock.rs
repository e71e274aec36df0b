//! Lets the jobs of a cluster choose their next runs one at a time, so that no two choose the same.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Context;

use super::layout::JOURNAL;

/// A job that holds the turn this long has died with it.
const LONGEST_TURN: Duration = Duration::from_secs(30);

/// A folder, since making one is atomic also on file systems that have no locks. It stands among the
/// journals, so that making it also renews this host's cached list of them.
pub struct ChoosingLock(PathBuf);

impl ChoosingLock {
    /// Waits for the turn. None if `gives_up` says so first.
    pub fn take(run_dir: &Path, gives_up: impl Fn() -> bool) -> anyhow::Result<Option<Self>> {
        let path = run_dir.join(JOURNAL).join("choosing");
        let (mut holder, mut since) = (None, Instant::now());
        while !gives_up() {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => {
                    made.with_context(|| format!("cannot create {}", path.display()))?;
                    return Ok(Some(Self(path)));
                }
            }
            let made_at = fs::metadata(&path).and_then(|found| found.modified()).ok();
            if made_at != holder {
                (holder, since) = (made_at, Instant::now());
            } else if since.elapsed() > LONGEST_TURN && made_at.is_some_and(|at| take_over(&path, at)) {
                return Ok(Some(Self(path)));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(None)
    }
}

/// Only one of the waiting jobs can make this folder. That also changes the time that the others watch.
fn take_over(path: &Path, made_at: SystemTime) -> bool {
    let name = made_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string();
    fs::create_dir(path.join(name)).is_ok()
}

impl Drop for ChoosingLock {
    fn drop(&mut self) {
        // A turn that cannot be given back is taken over after `LONGEST_TURN`.
        let _ = fs::remove_dir_all(&self.0);
    }
}
