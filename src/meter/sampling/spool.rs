//! Keeps a recording's samples until its marks are known: in memory at first, then in a nameless file.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::PathBuf;

use crate::meter::method::Sample;
use crate::meter::sensor::{Fault, State, Usage};

const WORDS: usize = 13;
const RECORD_BYTES: usize = WORDS * 8;
const IN_MEMORY_BYTES: usize = 512 * RECORD_BYTES;
const FAULTS: [Fault; 7] = [
    Fault::Unsupported,
    Fault::Failed,
    Fault::Nonsense,
    Fault::Reset,
    Fault::Frozen,
    Fault::Slow,
    Fault::Silent,
];

pub struct Spool {
    path: PathBuf,
    file: Option<File>,
    tail: Vec<u8>,
    count: u64,
    error: Option<io::Error>,
}

impl Spool {
    /// The path is used only for an instant, and only by a long recording.
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, tail: Vec::new(), count: 0, error: None }
    }

    pub fn push(&mut self, sample: &Sample) {
        self.tail.extend(encode(sample).map(f64::to_ne_bytes).as_flattened());
        self.count += 1;
        if self.tail.len() >= IN_MEMORY_BYTES {
            self.error = self.error.take().or_else(|| self.spill().err());
            self.tail.clear();
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file =
                    File::options().read(true).write(true).create(true).truncate(true).open(&self.path)?;
                fs::remove_file(&self.path)?;
                none.insert(file)
            }
        };
        file.write_all(&self.tail)
    }

    pub fn replay(self, mut each: impl FnMut(&Sample)) -> io::Result<()> {
        let mut bytes: Box<dyn Read> = match (self.error, self.file) {
            (Some(error), _) => return Err(error),
            (None, Some(mut file)) => {
                file.rewind()?;
                Box::new(BufReader::with_capacity(IN_MEMORY_BYTES, file).chain(self.tail.as_slice()))
            }
            (None, None) => Box::new(self.tail.as_slice()),
        };
        let mut record = [[0; 8]; WORDS];
        for _ in 0..self.count {
            bytes.read_exact(record.as_flattened_mut())?;
            each(&decode(record.map(f64::from_ne_bytes)));
        }
        Ok(())
    }
}

/// NaN stands for what is absent, and a negative number for a fault. What is only shown is not kept.
fn encode(sample: &Sample) -> [f64; WORDS] {
    let fault_number = |fault| FAULTS.iter().take_while(|&&known| known != fault).count() as f64;
    let or_fault = |value: Result<f64, Fault>| value.unwrap_or_else(|fault| -1.0 - fault_number(fault));
    let or_nan = |value: Option<f64>| value.unwrap_or(f64::NAN);
    let (state, usage) = (sample.state, sample.usage.unwrap_or(Usage { at: f64::NAN, ..Usage::default() }));
    [
        sample.at,
        or_fault(sample.joules),
        or_fault(sample.watts),
        or_nan(state.celsius),
        or_nan(state.clock_mhz),
        or_nan(state.throttle.map(f64::from)),
        f64::from(state.cap_was_moved),
        f64::from(sample.state_is_fresh),
        usage.at,
        or_nan(usage.memory_bytes),
        f64::from(usage.busy),
        f64::from(usage.processes),
        f64::from(usage.strangers),
    ]
}

fn decode(words: [f64; WORDS]) -> Sample {
    let [at, joules, watts, celsius, clock, throttle, cap, fresh, usage @ ..] = words;
    let [usage_at, memory, busy, processes, strangers] = usage;
    let fault = |word: f64| FAULTS.get((-1.0 - word) as usize).copied().unwrap_or(Fault::Failed);
    let checked = |word: f64| if word < 0.0 { Err(fault(word)) } else { Ok(word) };
    let known = |word: f64| (!word.is_nan()).then_some(word);
    Sample {
        at,
        joules: checked(joules),
        watts: checked(watts),
        shown_watts: None,
        state: State {
            celsius: known(celsius),
            clock_mhz: known(clock),
            throttle: known(throttle).map(|bits| bits as u32),
            cap_was_moved: cap > 0.0,
        },
        state_is_fresh: fresh > 0.0,
        usage: known(usage_at).map(|at| Usage {
            at,
            memory_bytes: known(memory),
            busy: busy > 0.0,
            processes: processes as u32,
            strangers: strangers as u32,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(index: usize) -> Sample {
        let at = index as f64;
        let usage = Usage { at, memory_bytes: Some(8e10), busy: true, processes: 2, strangers: 1 };
        Sample {
            at,
            joules: Ok(at),
            watts: Err(FAULTS[index % FAULTS.len()]),
            shown_watts: None,
            state: State { celsius: Some(40.0), clock_mhz: None, throttle: Some(0x44), cap_was_moved: true },
            state_is_fresh: index.is_multiple_of(3),
            usage: index.is_multiple_of(2).then_some(usage),
        }
    }

    #[test]
    fn a_long_recording_reads_back_whole_from_little_memory_and_leaves_no_file() {
        let dir = tempfile::tempdir().unwrap();
        let mut spool = Spool::new(dir.path().join("spool"));
        (0..5000).for_each(|index| spool.push(&sample(index)));
        assert!(spool.tail.capacity() <= 2 * IN_MEMORY_BYTES);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
        let mut read = Vec::new();
        spool.replay(|sample| read.push(*sample)).unwrap();
        assert_eq!(read, (0..5000).map(sample).collect::<Vec<_>>());
    }

    #[test]
    fn samples_that_could_not_be_kept_are_an_error() {
        let dir = tempfile::tempdir().unwrap();
        let mut spool = Spool::new(dir.path().join("missing/spool"));
        (0..5000).for_each(|index| spool.push(&sample(index)));
        assert!(spool.replay(|_| {}).is_err());
    }
}
