//! What counts as evidence that a command ran out of memory.

const PHRASES: [&str; 7] = [
    "out of memory",
    "outofmemory",
    "memoryerror",
    "bad_alloc",
    "failed to allocate",
    "cannot allocate memory",
    "no available memory for the cache blocks",
];
/// Before one of the phrases, these make the line advice or a remark.
const HARMLESS_WORDS: [&str; 12] = [
    "avoid", "avoiding", "prevent", "if", "case", "may", "might", "could", "info", "debug", "warn", "warning",
];
/// With none of these, a line only mentions memory.
const SIGNS_OF_FAILURE: [&str; 13] = [
    "error",
    "fail",
    "fatal",
    "exception",
    "abort",
    "panic",
    "cannot",
    "bad_alloc",
    "no available",
    "ran out",
    "cuda out",
    "hip out",
    ": out of memory",
];

/// Whether a line of a log reports that memory ran out.
pub fn says_out_of_memory(line: &str) -> bool {
    let line = line.to_lowercase();
    let first = PHRASES.iter().filter_map(|phrase| line.find(phrase)).min();
    first.is_some_and(|at| {
        let is_remark =
            line[..at].split(|c: char| !c.is_alphabetic()).any(|word| HARMLESS_WORDS.contains(&word));
        !is_remark && (at == 0 || SIGNS_OF_FAILURE.iter().any(|sign| line.contains(sign)))
    })
}

/// What to say of a command that [`was_killed`] while [`oom_kills`] rose.
pub const OOM_KILL: &str = "the host ran out of memory, and the kernel killed a process (see `dmesg`)";

/// Whether a command got SIGKILL, itself or as a shell's child.
pub fn was_killed(signal: Option<i32>, exit_code: Option<i32>) -> bool {
    signal == Some(libc::SIGKILL) || exit_code == Some(128 + libc::SIGKILL)
}

/// How many processes the kernel has killed for lack of memory since boot.
pub fn oom_kills() -> Option<i64> {
    // Every attempt asks, and `procfs::vmstat` builds a map of 200 lines.
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::says_out_of_memory;

    #[test]
    fn an_error_is_evidence_and_advice_is_not() {
        for line in [
            "torch.OutOfMemoryError: CUDA out of memory. If reserved memory is large, avoid fragmentation",
            "(EngineCore pid=7) ERROR 01-02 ValueError: No available memory for the cache blocks",
            "cudaMalloc failed: out of memory",
            "terminate called after throwing an instance of 'std::bad_alloc'",
        ] {
            assert!(says_out_of_memory(line), "{line}");
        }
        for line in [
            "Reduce the batch size of the captured graphs to avoid out of memory.",
            "INFO capturing graphs; if you run out of memory, lower the utilisation",
            "warning: failed to mlock 4096-byte buffer: Cannot allocate memory",
            "loaded in 3 s",
            "installed the out of memory handler",
        ] {
            assert!(!says_out_of_memory(line), "{line}");
        }
    }
}
