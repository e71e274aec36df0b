//! Tells llem's own processes on a GPU from those of others.

/// How many of them are not known to be ours, and whether one surely is not.
///
/// NVML gives the host's process IDs. They mean something here only if one of them is llem's own
/// descendant, which is not so when llem or the experiment runs in a container.
pub fn others_among(pids: &[u32]) -> (u32, bool) {
    let ours: Vec<_> = pids.iter().map(|&pid| descends_from_llem(pid)).collect();
    let others = ours.iter().filter(|&&is_ours| is_ours != Some(true)).count();
    (others as u32, ours.contains(&Some(true)) && ours.contains(&Some(false)))
}

/// None if the process has gone.
fn descends_from_llem(pid: u32) -> Option<bool> {
    let (mut pid, llem) = (i32::try_from(pid).ok()?, std::process::id() as i32);
    for _ in 0..256 {
        if pid == llem || pid <= 1 {
            return Some(pid == llem);
        }
        pid = procfs::process::Process::new(pid).and_then(|process| process.stat()).ok()?.ppid;
    }
    None
}
