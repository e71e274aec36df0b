//! What to send of one record in a file of prompts, and what of it is left out. Pure.

use serde_json::Value;

use super::choices::{self, Choices};
use super::message::{ChatMessage, Role, Turn};
use super::message_list::{CONVERSATIONS, Dialogue, as_list};
use crate::engine::records::{at_path, field, is_one_of, its_fields};
use crate::study::{Api, GradeBy, Workload};

/// In order of preference: beside `instruction`, `text` often holds the answer too.
pub const FIELDS: [&str; 8] =
    ["prompt", "instruction", "messages", "conversations", "conversation", "turns", "question", "text"];
pub const SYSTEM_FIELDS: [&str; 3] = ["system", "system_prompt", "system_message"];
/// A line of an OpenAI batch file holds a whole request under this name.
pub const BATCH_BODY: &str = "body";
/// Fields in which published data sets keep more of a prompt.
pub const OTHER_PARTS: [&str; 20] = [
    "instruction",
    "question",
    "input",
    "inputs",
    "instances",
    "context",
    "passage",
    "article",
    "document",
    "choices",
    "options",
    "history",
    "tools",
    "functions",
    "image",
    "images",
    "image_url",
    "audio",
    "video",
    "videos",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeftOut {
    /// The user never speaks in it, as happens in published data sets.
    WholeRecord,
    LaterTurns,
    /// A greeting before the user's first turn, a tool's call or its result.
    OtherMessages,
    /// The completions API takes only text.
    NonText,
    /// Each is a question of its own, and the first is sent.
    LaterInstances,
    Field(&'static str),
}

impl LeftOut {
    /// Whether the engine would be asked something other than the record asks.
    pub fn is_part_of_question(self) -> bool {
        matches!(self, Self::NonText | Self::Field(_))
    }
}

#[derive(Default)]
pub struct RecordTurns {
    pub turns: Vec<Turn>,
    pub left_out: Vec<LeftOut>,
}

pub fn of(record: &Value, workload: &Workload) -> Result<RecordTurns, String> {
    let mut found = RecordTurns::default();
    match &workload.prompt_field {
        _ if is_about_the_file(record) => return Ok(found),
        Some(path) => {
            let value = at_path(record, path)
                .ok_or_else(|| format!("this record has no `{path}`{}", its_fields(record)))?;
            found.add_prompt(path, value, workload.turns.is_none() && path.starts_with("body."))?;
        }
        None if record.is_object() => found.add_by_name(record, workload)?,
        None => found.add_prompt("prompt", record, false)?,
    }
    if !workload.is_of_format_2 {
        found.add_choices(record, workload);
    }
    found.fit_to(workload);
    Ok(found)
}

/// Provenance such as `{"_license": "…"}`, which some files have as their first record.
fn is_about_the_file(record: &Value) -> bool {
    let is_note = |name: &String| name.starts_with('_') && !is_one_of(name, &FIELDS);
    record.as_object().is_some_and(|fields| fields.contains_key("_provenance") && fields.keys().all(is_note))
}

fn text_in<'v>(record: &'v Value, names: &[&str]) -> Option<&'v str> {
    names.iter().find_map(|name| field(record, &[name])?.1.as_str().filter(|text| !text.trim().is_empty()))
}

impl RecordTurns {
    fn leave_out(&mut self, what: LeftOut) {
        if !self.left_out.contains(&what) {
            self.left_out.push(what);
        }
    }

    fn add_by_name(&mut self, record: &Value, workload: &Workload) -> Result<(), String> {
        let body =
            field(record, &[BATCH_BODY]).filter(|_| field(record, &FIELDS).is_none()).map(|(_, body)| body);
        let holder = body.unwrap_or(record);
        let conversation = field(holder, &CONVERSATIONS)
            .filter(|(name, value)| as_list(name, value).is_ok_and(|it| it.is_some()));
        let Some((name, value)) =
            conversation.filter(|_| workload.turns.is_some()).or_else(|| field(holder, &FIELDS))
        else {
            let fix =
                format!("name its field in workload.prompt_field, or call it one of {}", FIELDS.join(", "));
            return Err(format!("this record has no prompt{}; {fix}", its_fields(record)));
        };
        let input = text_in(holder, &["input", "context"])
            .or_else(|| text_in(field(holder, &["instances"])?.1.get(0)?, &["input"]));
        match (value.as_str(), input.filter(|_| name == "instruction")) {
            (Some(text), Some(input)) => {
                self.add_prompt(name, &format!("{text}\n\n{input}").into(), false)?
            }
            _ => self.add_prompt(name, value, body.is_some() && workload.turns.is_none())?,
        }
        if let Some((system, first)) = text_in(holder, &SYSTEM_FIELDS).zip(self.turns.first_mut()) {
            match &mut first[0] {
                message if message.text().contains(system) => {}
                message if message.role == Role::System => message.begin_with(system),
                _ => first.insert(0, ChatMessage::new(Role::System, system)),
            }
        }
        if let Some((other, value)) = conversation.filter(|(other, _)| *other != name) {
            let mut whole = Self::default();
            if whole.add_prompt(other, value, false).is_ok() && whole.turns.iter().flatten().count() > 1 {
                self.leave_out(LeftOut::LaterTurns);
            }
        }
        self.note_other_parts(holder, name, workload);
        Ok(())
    }

    /// A question whose text lists its choices already is left as it is.
    fn add_choices(&mut self, record: &Value, workload: &Workload) {
        let is_graded = workload.grade.as_ref().is_some_and(|grade| grade.by == GradeBy::Choice);
        let question = self.turns.first_mut().and_then(|turn| turn.last_mut());
        let Some(question) = question.filter(|_| is_graded || workload.prompt_field.is_none()) else {
            return;
        };
        // Fields named by single letters may be anything.
        if !is_graded && field(record, &choices::LISTS).is_none() {
            return;
        }
        let (choices, text) = (Choices::of(record), question.text().into_owned());
        let is_listed = |(choice, letter): (&String, char)| {
            [".", ")", ":"].iter().any(|mark| text.contains(&format!("{letter}{mark} {choice}")))
        };
        if !choices.texts.iter().zip('A'..).all(is_listed) {
            let request = match workload.api {
                Api::Chat if is_graded => "\n\nAnswer with the letter of the right choice.",
                Api::Completions => "\n\nAnswer:",
                _ => "",
            };
            question.end_with(&format!("{}{request}", choices.shown()));
        }
        if !choices.texts.is_empty() {
            self.left_out
                .retain(|what| !matches!(what, LeftOut::Field(name) if choices::LISTS.contains(name)));
        }
    }

    fn note_other_parts(&mut self, record: &Value, used: &str, workload: &Workload) {
        let is_elsewhere = |name: &str| {
            workload.extra_body.contains_key(name)
                || workload.grade.as_ref().is_some_and(|grade| is_one_of(name, &[&grade.field]))
        };
        for name in OTHER_PARTS.into_iter().filter(|&name| name != used && !is_elsewhere(name)) {
            let is_sent =
                |text: &str| self.turns.iter().flatten().any(|message| message.text().contains(text.trim()));
            let is_left_out = match field(record, &[name]).map(|(_, value)| value) {
                Some(Value::String(text)) => text.trim() != "[]" && !is_sent(text),
                Some(Value::Array(instances)) if name == "instances" => {
                    !instances.iter().filter_map(|instance| text_in(instance, &["input"])).all(is_sent)
                }
                Some(Value::Array(items)) => !items.iter().all(|item| item.as_str().is_some_and(is_sent)),
                Some(Value::Object(fields)) => !fields.is_empty(),
                _ => false,
            };
            if is_left_out {
                let is_first_sent = name == "instances" && used == "instruction";
                self.leave_out(if is_first_sent { LeftOut::LaterInstances } else { LeftOut::Field(name) });
            }
        }
    }

    fn add_prompt(&mut self, name: &str, value: &Value, as_one: bool) -> Result<(), String> {
        match (as_list(name, value)?, value.as_str()) {
            (Some(messages), _) => {
                let Dialogue { turns, has_other_messages } = Dialogue::of(&messages, as_one)?;
                self.turns.extend(turns);
                if has_other_messages {
                    self.leave_out(LeftOut::OtherMessages);
                }
            }
            (None, Some(text)) if text.trim().is_empty() => return Err(format!("`{name}` is empty")),
            (None, Some(text)) => self.turns.push(vec![ChatMessage::user(text)]),
            (None, None) => return Err(format!("`{name}` must be text or a list of turns")),
        }
        Ok(())
    }

    fn fit_to(&mut self, workload: &Workload) {
        if self.turns.is_empty() {
            self.left_out = vec![LeftOut::WholeRecord];
        }
        if workload.turns.is_none() && self.turns.len() > 1 {
            self.leave_out(LeftOut::LaterTurns);
        }
        self.turns.truncate(workload.turns.unwrap_or(1).max(1) as usize);
        if workload.api != Api::Chat && !self.turns.iter().flatten().all(ChatMessage::is_only_text) {
            self.leave_out(LeftOut::NonText);
        }
        if workload.api == Api::Embeddings {
            let joined = |turn: &Turn| turn.iter().map(ChatMessage::text).collect::<Vec<_>>().join("\n\n");
            self.turns.iter_mut().for_each(|turn| *turn = vec![ChatMessage::user(joined(turn))]);
        }
        // Not every server takes a list of parts, and a lone prompt of text needs none.
        let lone = self.turns.iter_mut().flatten().filter(|_| workload.turns.is_none());
        for message in lone.filter(|message| message.content.is_array() && message.is_only_text()) {
            message.content = message.text().into_owned().into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each turn as `role: text | role: text`.
    fn read(record: Value, workload: Value) -> (Vec<String>, Vec<LeftOut>) {
        let found = of(&record, &serde_json::from_value(workload).unwrap()).unwrap();
        let shown = |message: &ChatMessage| format!("{:?}: {}", message.role, message.text());
        (
            found.turns.iter().map(|turn| turn.iter().map(shown).collect::<Vec<_>>().join(" | ")).collect(),
            found.left_out,
        )
    }

    fn said(messages: &[(&str, &str)]) -> Value {
        messages.iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
    }

    #[test]
    fn every_part_of_a_prompt_is_sent() {
        let few_shot = said(&[("system", "s"), ("user", "a"), ("assistant", "b"), ("user", "c")]);
        for (record, sent) in [
            (
                json!({"instruction": "Sort.", "instances": [{"input": "pear fig"}]}),
                "User: Sort.\n\npear fig",
            ),
            (json!({"instruction": "Why?", "context": "c", "response": "r"}), "User: Why?\n\nc"),
            (json!({"system_prompt": "s", "question": "q", "choices": []}), "System: s | User: q"),
            (json!({"question": "x or y?", "choices": ["x", "y"]}), "User: x or y?\n\nA. x\nB. y"),
            (json!({"question": "q (A) x (B) y", "options": ["x", "y"]}), "User: q (A) x (B) y"),
            (
                json!({"question": "q", "choices": {"text": ["x", "y"], "label": ["1", "2"]}}),
                "User: q\n\nA. x\nB. y",
            ),
            (json!({"prompt": r#"["a river"]"#}), "User: a river"),
            (
                json!({"messages": [r#"{"role": "system", "content": "s"}"#, r#"{"role": "user", "content": "a"}"#]}),
                "System: s | User: a",
            ),
            (json!({"turns": [r#"{"a": 1}"#]}), r#"User: {"a": 1}"#),
            (json!({"prompt": "given c, why?", "context": "c"}), "User: given c, why?"),
            (
                json!({"messages": said(&[("system", "s"), ("user", "a"), ("assistant", "b")])}),
                "System: s | User: a",
            ),
            (
                json!({"custom_id": "1", "body": {"messages": few_shot}}),
                "System: s | User: a | Assistant: b | User: c",
            ),
        ] {
            assert_eq!(read(record, json!({})), (vec![sent.into()], vec![]));
        }
    }

    #[test]
    fn what_is_not_sent_is_named() {
        let two = said(&[("user", "a"), ("assistant", "b"), ("user", "c")]);
        let image =
            json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]);
        for (record, workload, left_out) in [
            (json!({"messages": two}), json!({}), LeftOut::LaterTurns),
            (json!({"prompt": "a", "messages": two}), json!({}), LeftOut::LaterTurns),
            (json!({"question": "q", "choices": "['x' 'y']"}), json!({}), LeftOut::Field("choices")),
            (
                json!({"instruction": "i", "instances": [{"input": "x"}, {"input": "y"}]}),
                json!({}),
                LeftOut::LaterInstances,
            ),
            (json!({"body": {"prompt": "a", "tools": [{}]}}), json!({}), LeftOut::Field("tools")),
            (
                said(&[("user", "a"), ("tool", "t"), ("user", "c")]),
                json!({"turns": 2}),
                LeftOut::OtherMessages,
            ),
            (said(&[("assistant", "hello"), ("user", "a")]), json!({}), LeftOut::OtherMessages),
            (image, json!({"api": "completions"}), LeftOut::NonText),
            (said(&[("system", "s")]), json!({}), LeftOut::WholeRecord),
        ] {
            assert_eq!(read(record, workload).1, [left_out]);
        }
    }

    #[test]
    fn turns_and_prompt_field_choose_what_is_sent() {
        let chat = said(&[("user", "a"), ("gpt", "b"), ("user", "c"), ("user", "d")]);
        let record = json!({"prompt": "a", "messages": chat, "data": {"rows": [{"q": "deep"}]}});
        assert_eq!(
            read(record.clone(), json!({"turns": 2})),
            (vec!["User: a".into(), "User: c".into()], vec![])
        );
        assert_eq!(
            read(record, json!({"prompt_field": "data.rows.0.q"})),
            (vec!["User: deep".into()], vec![])
        );
        assert_eq!(read(json!({"_provenance": "x", "_license": "y"}), json!({})), (vec![], vec![]));
    }
}
