//! A run's folder: the journal, what is derived from it, and who may write.

mod amendment;
mod anchor;
mod choices;
mod choosing_lock;
mod control;
mod definition;
mod graded;
mod heartbeat;
mod history;
mod journal;
pub mod layout;
mod lock;
mod manifest;
mod older_results;
mod records;
mod run_folder;
mod sharing;
pub mod study_files;
pub mod traces;

pub use amendment::{Amendment, CommandChange, Hook, Move};
pub use anchor::{Anchor, Displaced};
pub use choices::{first_free, open_cycles};
pub use choosing_lock::ChoosingLock;
pub use control::{Mailbox, Request};
pub use definition::Definition;
pub use heartbeat::{Heartbeat, last_beat};
pub use history::{History, NodeState, SessionState, Venue};
pub use journal::Journal;
pub use layout::{find_run, newest_run_where};
pub use lock::{Holder, Lock};
pub use manifest::Manifest;
pub use records::*;
pub use run_folder::RunFolder;

/// The newest layout of a run's folder that this llem reads, and the one it writes.
pub const FORMAT: u32 = 3;

fn check_format(found: u32, file: &std::path::Path) -> anyhow::Result<()> {
    if found > FORMAT {
        crate::refuse!(
            "{} has format {found}, which is newer than format {FORMAT} that llem {} reads; upgrade llem",
            file.display(),
            env!("CARGO_PKG_VERSION")
        );
    }
    Ok(())
}

/// Refuses a JSON document of a newer format, whatever else it holds.
fn check_format_of_document(bytes: &[u8], file: &std::path::Path) -> anyhow::Result<()> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    serde_json::from_slice::<Versioned>(bytes).map_or(Ok(()), |document| check_format(document.format, file))
}
