//! The requests of a workload. But for the engine's own answers in a conversation, they follow from
//! the workload alone, so every experiment that shares one gets the same.

mod arrivals;
mod blocks;
mod choices;
mod conversation;
mod message;
mod message_list;
mod prompts;
mod scan;
mod shape;
mod source;
mod synthetic;
mod tags;
mod trace;
mod trace_time;
mod turns;

pub use blocks::USUAL_BLOCK_TOKENS;
pub use choices::{Choices, text as plain_text};
pub use conversation::{Conversation, Expected, Request};
pub use message::ChatMessage;
pub use scan::{FileScan, TraceSpan};
pub use shape::LoadShape;
pub use source::Conversations;
pub use tags::Tags;
pub use trace::{TraceFile, TraceRow};
