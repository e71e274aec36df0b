//! The requests of a workload. But for the engine's own answers in a conversation, they follow from
//! the workload alone, so every experiment that shares one gets the same.

mod arrivals;
mod blocks;
mod conversation;
mod message;
mod prompts;
mod shape;
mod source;
mod survey;
mod synthetic;
mod trace;
mod turns;

pub use blocks::USUAL_BLOCK_TOKENS;
pub use conversation::{Conversation, Request};
pub use message::Message;
pub use shape::Shape;
pub use source::Conversations;
pub use survey::{Survey, TraceSpan};
