//! One run per GPU, across all users of a machine. The kernel frees a lock however its holder ends.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::record::{Gpu, text};
use crate::sys::{self, LockKind};

const FOLDER_VARIABLE: &str = "LLEM_LOCK_DIR";
const LONGEST_NOTE: u64 = 4096;
/// How long to wait for the keepers of a killed llem to finish with a GPU.
const KEEPER_PATIENCE: Duration = Duration::from_secs(15);

pub struct GpuLock {
    /// Keepers inherit it, so the GPU stays locked until they have put its settings back.
    pub file: Arc<File>,
    pub was_waited_for: bool,
    /// A lock of another kind that no keeper inherits, and that so ends with llem itself.
    _sign_of_life: Option<File>,
}

fn path_of(uuid: &str) -> PathBuf {
    // Not TMPDIR, which differs between users and jobs.
    let folder = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
    let uuid = uuid.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    folder.map_or_else(|| "/tmp".into(), PathBuf::from).join(format!("llem-{uuid}.lock"))
}

/// Anyone can put anything in this folder, so only a plain file with no other name is opened.
fn open(path: &Path, create: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    // Linux refuses O_CREAT on another user's file in a sticky folder, so first try without.
    let file = match options.open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && create => {
            let file = options.create(true).open(path)?;
            // This fails if another user has just created the file, and has then done the same.
            let _ = file.set_permissions(Permissions::from_mode(0o666));
            file
        }
        opened => opened?,
    };
    let facts = file.metadata()?;
    if facts.is_file() && facts.nlink() == 1 {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

fn note_in(file: &File) -> String {
    let mut note = Vec::new();
    // An unreadable note leaves the holder unnamed.
    let _ = file.take(LONGEST_NOTE).read_to_end(&mut note);
    match String::from_utf8_lossy(&note).trim() {
        "" => "another llem".to_owned(),
        note => text::printable(note).into_owned(),
    }
}

fn own_note(run_dir: &Path) -> String {
    let uid = nix::unistd::getuid();
    let user =
        nix::unistd::User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    let run_dir = std::path::absolute(run_dir).unwrap_or_else(|_| run_dir.to_owned());
    format!("the run {} (process {}, user {user})", run_dir.display(), std::process::id())
}

impl GpuLock {
    pub fn take(uuid: &str, run_dir: &Path) -> anyhow::Result<Self> {
        let path = path_of(uuid);
        let cannot = || {
            format!(
                "cannot lock {}; remove it, or set {FOLDER_VARIABLE} to a folder that all users share",
                path.display()
            )
        };
        path.parent().map_or(Ok(()), fs::create_dir_all).with_context(cannot)?;
        let mut file = open(&path, true).with_context(cannot)?;
        let (deadline, mut was_waited_for) = (Instant::now() + KEEPER_PATIENCE, false);
        while let Err(error) = file.try_lock() {
            if let TryLockError::Error(error) = error {
                return Err(error).with_context(cannot);
            }
            ensure!(
                !sys::is_locked(&file),
                "{uuid} is in use: it is being measured by {}. Wait for that run, end it with \
                 `llem stop`, or choose another GPU with CUDA_VISIBLE_DEVICES",
                note_in(&file)
            );
            ensure!(
                Instant::now() < deadline,
                "{uuid} is in use: {} still holds it. If that llem was killed, its processes \
                 are being ended and the GPU's settings put back; try again in a moment",
                note_in(&file)
            );
            was_waited_for = true;
            std::thread::sleep(Duration::from_millis(20));
        }
        // These two only help the next llem to explain itself: the lock holds without them.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", own_note(run_dir)));
        let sign_of_life =
            open(&path, false).ok().filter(|own| sys::try_lock(own, LockKind::Shared).unwrap_or(false));
        Ok(Self { file: Arc::new(file), was_waited_for, _sign_of_life: sign_of_life })
    }
}

/// Who is measuring the GPU now. It takes no lock, as that could make a starting run fail.
pub fn holder(gpu: &Gpu) -> Option<String> {
    let file = open(&path_of(&gpu.uuid), false).ok()?;
    let inode = file.metadata().ok()?.ino();
    let held = procfs::locks().ok()?.iter().any(|lock| lock.inode == inode);
    held.then(|| note_in(&file))
}
