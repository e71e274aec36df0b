//! An attempt's connection to the engine's parent.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::log::{LOG_FILE, Log};
use super::protocol::{self, Call, ReadyEngine, Reply, ServerUsage};
use crate::process;
use crate::sys::tree::{self, Identity};

const WRONG_REPLY: &str = "the engine's parent gave a wrong reply";
const PARENT_GONE: &str = "was ended, as llem's process that held it has gone";

pub struct Server {
    pub log: Log,
    pub name: &'static str,
    pub port: u16,
    /// The engine's processes descend from this one.
    pub parent: i32,
    socket: RefCell<BufReader<UnixStream>>,
    death: RefCell<Option<String>>,
    is_attached: Cell<bool>,
}

impl Server {
    /// The parent starts at the same time as its first attempt, so it may not be listening yet.
    pub fn connect(token: &str, keeper: Identity, name: &'static str, port: u16, dir: &Path) -> Result<Self> {
        let socket = loop {
            match UnixStream::connect_addr(&protocol::address(token)?) {
                Ok(socket) => break socket,
                Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => return Err(error.into()),
                Err(_) if tree::living(keeper).is_none() => {
                    bail!("{name} {PARENT_GONE}; see server/stderr.log")
                }
                Err(_) => std::thread::sleep(Duration::from_millis(2)),
            }
        };
        Ok(Self {
            log: Log::at(dir.join(LOG_FILE)),
            name,
            port,
            parent: protocol::own_peer(&socket)
                .context("another user's program holds the engine's socket")?,
            socket: RefCell::new(BufReader::new(socket)),
            death: RefCell::default(),
            is_attached: Cell::new(false),
        })
    }

    /// Begins this run's part of the log and of the CPU time. Returns the engine that is up, if one is.
    pub fn attach(&self) -> Result<Option<ReadyEngine>> {
        let Reply::Attached(loaded) = self.call(&Call::Attach { log: self.log.path().to_owned() })? else {
            bail!(WRONG_REPLY);
        };
        self.is_attached.set(true);
        // A death before now was no part of this run.
        self.death.take();
        Ok(loaded)
    }

    /// Returns when the engine was started, or why its program could not be.
    pub fn start(&self, words: Vec<String>, env: Vec<(String, String)>) -> Result<io::Result<f64>> {
        let reply = self.call(&Call::Start { words, env })?;
        self.death.take();
        match reply {
            Reply::Started(at) => Ok(Ok(at)),
            Reply::NotStarted(number) => Ok(Err(io::Error::from_raw_os_error(number))),
            _ => bail!(WRONG_REPLY),
        }
    }

    pub fn remember(&self, loaded: ReadyEngine) -> Result<()> {
        self.send(&Call::Remember(loaded))
    }

    /// What the engine has used since `attach`.
    pub fn detach(&self) -> Result<Option<ServerUsage>> {
        if !self.is_attached.replace(false) {
            return Ok(None);
        }
        match self.call(&Call::Detach)? {
            Reply::Detached(usage) => Ok(Some(usage)),
            _ => bail!(WRONG_REPLY),
        }
    }

    /// Of the engine's living processes, since they started.
    pub fn cpu_seconds(&self) -> f64 {
        tree::descendants(self.parent).iter().map(|process| process.cpu_seconds).sum()
    }

    /// How the engine ended, if it has. Never waits.
    pub fn death(&self) -> Option<String> {
        if self.death.borrow().is_none() && self.has_news() {
            self.receive();
        }
        self.death.borrow().as_ref().map(|how| format!("{} {how}", self.name))
    }

    fn has_news(&self) -> bool {
        let socket = self.socket.borrow();
        let mut fds = [PollFd::new(socket.get_ref().as_fd(), PollFlags::POLLIN)];
        !socket.buffer().is_empty() || poll(&mut fds, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }

    fn send(&self, call: &Call) -> Result<()> {
        process::send(self.socket.borrow_mut().get_mut(), call)
            .map_err(|_| anyhow!("{} {PARENT_GONE}", self.name))
    }

    fn call(&self, call: &Call) -> Result<Reply> {
        self.send(call)?;
        loop {
            match self.receive().with_context(|| format!("{} {PARENT_GONE}", self.name))? {
                Reply::Died(_) => {}
                Reply::Failed(why) => bail!(why),
                reply => return Ok(reply),
            }
        }
    }

    /// None if the parent has gone.
    fn receive(&self) -> Option<Reply> {
        let mut line = String::new();
        let reply =
            self.socket.borrow_mut().read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok());
        match &reply {
            Some(Reply::Died(how)) => *self.death.borrow_mut() = Some(how.clone()),
            None => drop(self.death.borrow_mut().get_or_insert_with(|| PARENT_GONE.into())),
            Some(_) => {}
        }
        reply
    }
}
