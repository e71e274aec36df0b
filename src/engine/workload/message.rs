//! One message of a conversation.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ChatMessage {
    pub role: Role,
    /// A string, or a list of parts such as text and images.
    pub content: Value,
}

/// The messages that one request adds to its conversation.
pub type Turn = Vec<ChatMessage>;

impl ChatMessage {
    pub fn new(role: Role, content: impl Into<Value>) -> Self {
        Self { role, content: content.into() }
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text.into())
    }

    pub fn text(&self) -> Cow<'_, str> {
        match &self.content {
            Value::Array(parts) => {
                parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n").into()
            }
            other => other.as_str().unwrap_or_default().into(),
        }
    }

    pub fn is_only_text(&self) -> bool {
        self.content.as_array().is_none_or(|parts| parts.iter().all(|part| part["text"].is_string()))
    }

    pub fn end_with(&mut self, end: &str) {
        match &mut self.content {
            Value::Array(parts) => parts.push(json!({"type": "text", "text": end})),
            other => *other = format!("{}\n{end}", other.as_str().unwrap_or_default()).into(),
        }
    }

    pub fn begin_with(&mut self, start: &str) {
        match &mut self.content {
            Value::Array(parts) => parts.insert(0, json!({"type": "text", "text": start})),
            other => *other = format!("{start}\n\n{}", other.as_str().unwrap_or_default()).into(),
        }
    }
}
