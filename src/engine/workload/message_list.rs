//! A record's list of messages, as data sets spell it, cut into the user's turns. Pure.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::message::{ChatMessage, Role, Turn};
use crate::engine::records::{check_size, field, is_one_of};
use crate::study::MOST_TURNS;

/// The fields that always hold such a list.
pub const CONVERSATIONS: [&str; 4] = ["messages", "conversations", "conversation", "turns"];

pub struct Dialogue {
    pub turns: Vec<Turn>,
    /// Some are in no turn, and are no answer that the engine's own replaces.
    pub has_other_messages: bool,
}

impl Dialogue {
    /// With `as_one`, the list is a single request, with the answers that it holds.
    pub fn of(messages: &[Value], as_one: bool) -> Result<Self, String> {
        let (mut turns, mut turn, mut has_other_messages) = (Vec::new(), Turn::new(), false);
        // Messages after the user's last turn are its answer, and no part of a prompt.
        let mut passed_over = false;
        for message in messages {
            if turns.len() > MOST_TURNS as usize {
                break;
            }
            // Once there is a turn to send, a flaw further on only leaves its message out.
            let is_first = turns.is_empty();
            let role = if is_first { role_of(message)? } else { role_of(message).unwrap_or(None) };
            let content = if message.is_string() {
                Some(message)
            } else {
                field(message, &["content", "value", "text"]).map(|it| it.1)
            };
            let content = content.and_then(parts_of);
            let is_replaced = role == Some(Role::Assistant) && !as_one;
            passed_over |= field(message, &["tool_calls"]).is_some_and(|(_, calls)| calls.get(0).is_some());
            match (role, content) {
                (Some(Role::User), None) if is_first => {
                    return Err("the user's turn has no text in `content` or `value`".into());
                }
                (Some(Role::User), None) => has_other_messages = true,
                _ if is_replaced => passed_over |= is_first,
                (Some(role), Some(content)) => {
                    let message = ChatMessage::new(role, content);
                    if message.is_only_text() && message.text().trim().is_empty() {
                        continue;
                    }
                    turn.push(message);
                    has_other_messages |= role == Role::User && passed_over;
                    if role == Role::User && !as_one {
                        turns.push(std::mem::take(&mut turn));
                    }
                }
                _ => passed_over = true,
            }
        }
        if as_one && turn.iter().any(|message| message.role == Role::User) {
            turns.push(turn);
            has_other_messages |= passed_over;
        }
        Ok(Self { turns, has_other_messages })
    }
}

/// A table's cell holds a conversation as JSON, and a Parquet list may hold each message so.
pub fn as_list<'v>(name: &str, value: &'v Value) -> Result<Option<Cow<'v, [Value]>>, String> {
    let is_message = |value: &Value| field(value, &["role", "from"]).is_some();
    let spelled_message = |item: &Value| {
        let text = item.as_str().filter(|text| text.starts_with('{') && check_size(text).is_ok())?;
        serde_json::from_str(text).ok().filter(is_message)
    };
    let list: Cow<[Value]> = match value {
        Value::Array(messages) => messages.into(),
        Value::String(cell) if cell.starts_with('[') => {
            check_size(cell)?;
            let is_turns = |list: &[Value]| {
                list.first().is_some_and(is_message)
                    || (!list.is_empty() && list.iter().all(Value::is_string))
            };
            match serde_json::from_str::<Vec<Value>>(cell) {
                Ok(list) if is_one_of(name, &CONVERSATIONS) || is_turns(&list) => list.into(),
                Err(_) if is_one_of(name, &CONVERSATIONS) => {
                    return Err(format!("`{name}` is not a JSON list"));
                }
                _ => return Ok(None),
            }
        }
        _ => return Ok(spelled_message(value).map(|message| vec![message].into())),
    };
    if list.iter().all(|item| spelled_message(item).is_none()) {
        return Ok(Some(list));
    }
    Ok(Some(list.iter().map(|item| spelled_message(item).unwrap_or_else(|| item.clone())).collect()))
}

/// None for a tool, and any other speaker that the engine's own answers would not fit.
fn role_of(message: &Value) -> Result<Option<Role>, String> {
    const NAMES: [(Role, &[&str]); 3] = [
        (Role::User, &["user", "human", "prompter"]),
        (Role::System, &["system", "developer"]),
        (Role::Assistant, &["assistant", "gpt", "chatgpt", "model", "bot", "bing", "bard"]),
    ];
    match field(message, &["role", "from"]) {
        _ if message.is_string() => Ok(Some(Role::User)),
        Some((_, Value::String(name))) => {
            Ok(NAMES.iter().find(|(_, names)| is_one_of(name, names)).map(|it| it.0))
        }
        Some(_) => Ok(Some(Role::User)),
        None => Err("a turn must be text, or have a `role` or `from`".into()),
    }
}

/// A string, or a list of parts. Parts stay as they are, but text gets the `type` that the API requires.
fn parts_of(content: &Value) -> Option<Value> {
    let typed = |part: &Value| match part.get("text").unwrap_or(part).as_str() {
        Some(text) if part.get("type").is_none() => json!({"type": "text", "text": text}),
        _ => part.clone(),
    };
    match content {
        Value::Array(parts) if !parts.is_empty() => Some(parts.iter().map(typed).collect()),
        _ => content.is_string().then(|| content.clone()),
    }
}
