//! Tells llem's own processes on a GPU from those of others.

use crate::sys::tree;

/// NVML gives the host's process IDs. They mean something here only if one of them is llem's own
/// descendant, which is not so when llem or the experiment runs in a container.
pub struct Users {
    pub has_ours: bool,
    /// Those that are not known to be ours.
    pub others: Vec<u32>,
    /// One of those surely is not.
    pub has_stranger: bool,
}

impl Users {
    pub fn among(pids: &[u32]) -> Self {
        let ours: Vec<_> = pids.iter().map(|&pid| descends_from_llem(pid)).collect();
        let others = pids.iter().zip(&ours).filter(|(_, is_ours)| **is_ours != Some(true));
        let has_ours = ours.contains(&Some(true));
        Self {
            has_ours,
            others: others.map(|(&pid, _)| pid).collect(),
            has_stranger: has_ours && ours.contains(&Some(false)),
        }
    }
}

/// None if the process has gone.
fn descends_from_llem(pid: u32) -> Option<bool> {
    let (mut pid, llem) = (i32::try_from(pid).ok()?, tree::own_pid());
    for _ in 0..256 {
        if pid == llem || pid <= 1 {
            return Some(pid == llem);
        }
        pid = tree::member(pid)?.parent;
    }
    None
}
