//! Requests to a live run. They travel as a file, so that they also reach other hosts.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::layout::{self, CONTROL};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Stop,
    StopAfterCurrent,
    Takeover,
    /// Ends this node's attempt.
    Skip(String),
    /// One job of a cluster tells the others why the whole run is to stop.
    Fail(String),
}

#[derive(PartialEq, Serialize, Deserialize)]
struct SentRequest {
    request: Request,
    /// Tells a second request from the first.
    sent_at: jiff::Timestamp,
}

impl Request {
    pub fn send(&self, dir: &Path) -> anyhow::Result<()> {
        let sent = SentRequest { request: self.clone(), sent_at: jiff::Timestamp::now() };
        layout::write_whole(&dir.join(CONTROL), |out| Ok(serde_json::to_writer(out, &sent)?))
    }

    /// Forgets what was asked of an earlier session.
    pub fn clear(dir: &Path) -> anyhow::Result<()> {
        let path = dir.join(CONTROL);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove the old request {}", path.display())),
        }
    }
}

/// Yields each request once. The file stays, since every lane of a cluster must see it.
pub struct Mailbox {
    path: PathBuf,
    last: Option<SentRequest>,
}

impl Mailbox {
    pub fn new(dir: &Path) -> Self {
        Self { path: dir.join(CONTROL), last: None }
    }

    pub fn collect(&mut self) -> Option<Request> {
        let sent: SentRequest = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        let request = (self.last.as_ref() != Some(&sent)).then(|| sent.request.clone());
        self.last = Some(sent);
        request
    }
}
