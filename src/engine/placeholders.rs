//! The words of a command line that are only known once an attempt starts.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use parking_lot::Mutex;
use rand::TryRngCore;
use rand::rngs::OsRng;
use serde::{Deserialize, Serialize};

/// A port stays free until its engine has loaded, so lanes must not be handed the same one.
const REMEMBERED_PORTS: usize = 256;
/// Below those that Linux gives to outgoing connections, any of which could take the port while the engine loads.
const PORTS: Range<u16> = 12_000..29_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placeholders {
    pub port: u16,
    pub gpus: String,
    pub attempt: String,
}

impl Placeholders {
    pub fn new(gpus: &[String], attempt: String) -> io::Result<Self> {
        Ok(Self { port: free_port()?, gpus: gpus.join(","), attempt })
    }

    pub fn fill(&self, words: &[String]) -> Vec<String> {
        words.iter().map(|word| self.fill_word(word)).collect()
    }

    pub(super) fn fill_word(&self, word: &str) -> String {
        let word = word.replace("{port}", &self.port.to_string());
        word.replace("{gpus}", &self.gpus).replace("{attempt}", &self.attempt)
    }
}

fn free_port() -> io::Result<u16> {
    static RECENT: Mutex<VecDeque<u16>> = Mutex::new(VecDeque::new());
    let mut recent = RECENT.lock();
    let count = u64::from(PORTS.end - PORTS.start);
    let first = OsRng.try_next_u64().map_err(io::Error::other)? % count;
    let ports = (first..first + count).map(|step| PORTS.start + (step % count) as u16);
    for port in ports {
        if recent.contains(&port) {
            continue;
        }
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => continue,
            bound => drop(bound?),
        }
        recent.push_front(port);
        recent.truncate(REMEMBERED_PORTS);
        return Ok(port);
    }
    Err(io::ErrorKind::AddrInUse.into())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_placeholder_is_filled_and_other_braces_stay() {
        let values = Placeholders { port: 80, gpus: "GPU-a,GPU-b".into(), attempt: "x-1".into() };
        let words = ["{port}:{port}", "device={gpus}", "{attempt}", r#"{"a": {other}}"#].map(String::from);
        assert_eq!(values.fill(&words), ["80:80", "device=GPU-a,GPU-b", "x-1", r#"{"a": {other}}"#]);
    }

    #[test]
    fn recent_ports_are_not_handed_out_again() {
        let ports: HashSet<u16> = (0..REMEMBERED_PORTS).map(|_| free_port().unwrap()).collect();
        assert_eq!(ports.len(), REMEMBERED_PORTS);
        assert!(ports.iter().all(|&port| port < 32_768), "{ports:?}");
    }
}
