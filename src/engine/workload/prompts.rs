//! Prompts from a file: of a conversation, the first turn of the user.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::engine::records::{Records, field, same_name};

/// In order of preference: beside `instruction`, `text` often holds the answer too.
const FIELDS: [&str; 8] =
    ["prompt", "instruction", "messages", "conversations", "conversation", "turns", "question", "text"];
const CONVERSATIONS: [&str; 4] = ["messages", "conversations", "conversation", "turns"];

pub struct Prompt {
    pub text: String,
    /// In the file that it came from.
    pub line: Option<u64>,
}

/// Conversations in which the user never speaks, as published data sets have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Skipped {
    pub count: usize,
    pub first_line: u64,
}

pub struct PromptFile {
    records: Records,
    any_read: bool,
    pub skipped: Option<Skipped>,
}

impl PromptFile {
    pub fn open(root: &Path, file: &Path) -> Result<Self> {
        Ok(Self { records: Records::open(root, file, &FIELDS)?, any_read: false, skipped: None })
    }

    pub fn read(&mut self) -> Result<Option<Prompt>> {
        while let Some(record) = self.records.read()? {
            let line = record.line;
            if let Some(text) = prompt_of(&record.value).map_err(|cause| self.records.fault(line, cause))? {
                self.any_read = true;
                return Ok(Some(Prompt { text, line: Some(line) }));
            }
            self.skipped.get_or_insert(Skipped { count: 0, first_line: line }).count += 1;
        }
        ensure!(self.any_read, "{}: the file holds no prompt", self.records.name());
        Ok(None)
    }
}

fn prompt_of(record: &Value) -> Result<Option<String>, String> {
    let found = if record.is_object() { field(record, &FIELDS) } else { Some(("prompt", record)) };
    let Some((name, value)) = found else {
        return Err(format!("this record has no prompt; give it one of the fields {}", FIELDS.join(", ")));
    };
    match value {
        Value::Array(turns) => first_user_turn(turns),
        // A table's cell holds a conversation as JSON.
        Value::String(cell) if CONVERSATIONS.contains(&name) && cell.starts_with('[') => {
            let turns: Vec<Value> =
                serde_json::from_str(cell).map_err(|_| format!("`{name}` is not a JSON list"))?;
            first_user_turn(&turns)
        }
        Value::String(text) if text.trim().is_empty() => Err(format!("`{name}` is empty")),
        Value::String(text) => {
            let input = field(record, &["input"]).and_then(|(_, input)| input.as_str());
            match input.filter(|input| name == "instruction" && !input.trim().is_empty()) {
                Some(input) => Ok(Some(format!("{text}\n\n{input}"))),
                None => Ok(Some(text.clone())),
            }
        }
        _ => Err(format!("`{name}` must be text or a list of turns")),
    }
}

fn first_user_turn(turns: &[Value]) -> Result<Option<String>, String> {
    for turn in turns {
        let content = match (turn, field(turn, &["role", "from"])) {
            (Value::String(_), _) => Some(turn),
            (_, Some((_, Value::String(role)))) if !same_name(role, "user") && !same_name(role, "human") => {
                continue;
            }
            (_, Some(_)) => field(turn, &["content", "value", "text"]).map(|(_, content)| content),
            (_, None) => return Err("a turn must be text, or have a `role` or `from`".into()),
        };
        let text = content.and_then(text_of).ok_or("the user's turn has no text in `content` or `value`")?;
        if !text.trim().is_empty() {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

/// A string, or the text among a list of parts.
fn text_of(content: &Value) -> Option<String> {
    let Value::Array(parts) = content else { return content.as_str().map(str::to_owned) };
    let texts: Vec<_> = parts.iter().filter_map(|part| part.get("text").unwrap_or(part).as_str()).collect();
    (!texts.is_empty()).then(|| texts.join("\n"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn read(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(name), content).unwrap();
        let mut file = PromptFile::open(dir.path(), name.as_ref()).map_err(|error| error.to_string())?;
        let prompts = std::iter::from_fn(|| file.read().transpose());
        prompts.map(|prompt| prompt.map(|prompt| prompt.text).map_err(|error| error.to_string())).collect()
    }

    const FORMATS: [(&str, &str); 16] = [
        ("p.txt", "café, au lait\n\n  two \n"),
        ("p.jsonl", "{\"prompt\": \"café, au lait\"}\n\n{\"Text\": \"two\"}"),
        ("p.txt", "{\"turns\": [\"café, au lait\", \"no\"]}\n{\"turns\": [\"two\"]}\n"),
        ("p.jsonl", "\"café, au lait\"\n\"two\"\n"),
        ("p.json", "[\"café, au lait\", \"two\",]"),
        (
            "p.JSON",
            "[\n {\n  \"prompt\": \"café, au lait\", \"x\": \"]}\\\"\"\n },\n {\"prompt\": \"two\"}\n]\n",
        ),
        ("p.jsonl", "{\n \"prompt\": \"café, au lait\"\n}\n{\n \"prompt\": \"two\"\n}\n"),
        (
            "p.jsonl",
            r#"{"messages": [{"role": "system", "content": "no"}, {"role": "user", "content": "café, au lait"}]}
               {"messages": [{"role": "user", "content": [{"type": "text", "text": "two"}]}]}"#,
        ),
        (
            "p.json",
            r#"[{"conversations": [{"from": "gpt", "value": "no"}, {"from": "human", "value": "café, au lait"}]},
                {"conversations": []}, {"conversations": [{"from": "human", "value": "two"}]}]"#,
        ),
        ("p.csv", "id,prompt\n1,\"café, au lait\"\n2,two"),
        ("p.csv", "My prompts;\n;\nID;Prompt \n1;café, au lait\n;\n2;two;\n"),
        ("p.csv", "sep=;\nprompt;id\ncafé, au lait;1\nprompt;id\ntwo;2\n"),
        ("p.tsv", "text\tid\ncafé, au lait\t1\ntwo\t2\n"),
        ("p.txt", "id\tprompt\n1\tcafé, au lait\n2\ttwo\n"),
        ("p.csv", "turns\n\"[\"\"café, au lait\"\"]\"\ntwo\n"),
        ("p.csv", "instruction,input,text\n\"café, au lait\",,no\ntwo,,no\n"),
    ];

    #[test]
    fn every_format_reads_alike_however_it_was_saved() {
        for (name, text) in FORMATS {
            let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [text.into(), text.replace('\n', "\r").into_bytes(), marked.into_bytes(), utf16] {
                assert_eq!(
                    read(name, bytes),
                    Ok(vec!["café, au lait".into(), "two".into()]),
                    "{name}: {text}"
                );
            }
        }
    }

    #[test]
    fn an_instruction_is_joined_with_its_input() {
        let record = r#"{"instruction": "Translate", "input": "chat", "output": "cat"}"#;
        assert_eq!(read("p.jsonl", record).unwrap(), ["Translate\n\nchat"]);
    }

    #[test]
    fn prose_that_resembles_another_format_stays_prose() {
        for line in ["[INST] Hello [/INST]", "{name} went home", "Shorten this, text", "Question?"] {
            assert_eq!(read("p.txt", line).unwrap(), [line]);
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        let cases: [(&str, &[u8], &str); 15] = [
            (
                "p.jsonl",
                b"\"a\"\r\n\r\n{\"prompt\": \"b\"\r\n\"c\"",
                "p.jsonl:3: this record is not valid JSON",
            ),
            ("p.jsonl", b"\"a\"\n{\"body\": \"b\"}", "p.jsonl:2: this record has no prompt"),
            ("p.jsonl", b"\"a\"\n{\"prompt\": 7}", "p.jsonl:2: `prompt` must be text"),
            ("p.jsonl", b"\"a\"\nplain words\n", "p.jsonl:2: this record is not valid JSON"),
            (
                "p.json",
                b"[\n{\n\"prompt\": oops}]",
                "p.json:2: this record is not valid JSON: expected value on line 3",
            ),
            ("p.json", b"[\"a\",\n\"b\"", "p.json:2: the array is never closed"),
            ("p.json", b"[\"a\"]\n[\"b\"]", "p.json:2: text follows the array"),
            ("p.json", b"[\"a\", \"\"]", "p.json:1: `prompt` is empty (element 2)"),
            ("p.txt", b"a\ncaf\xe9\n", "p.txt:2: this line is not UTF-8"),
            ("p.gz", b"\x1f\x8b\x08\0\0", "p.gz:1: this is not text"),
            ("p.csv", b"a,b\n1,2\n", "p.csv:1: no header names a column"),
            ("p.csv", b"Title\nprompt\r\n\"a\nb\"\r\n\r\nc, d\r\n", "p.csv:6: this row has more cells"),
            ("p.csv", b"id,prompt\n1,a\n2,\"b\n3,c\n", "p.csv:3: a double quote opens"),
            ("p.csv", b"id,prompt\n1,\"a\n2,\"b\"\n", "p.csv:2: a double quote opens"),
            ("p.csv", b"id,prompt\n1,a\n2,", "p.csv:3: `prompt` is empty"),
        ];
        for (name, bytes, expected) in cases {
            let error = read(name, bytes).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
        assert_eq!(read("p.txt", "\n \n").unwrap_err(), "p.txt: the file holds no prompt");
    }

    #[test]
    fn an_endless_record_is_refused_at_the_limit() {
        for (name, start) in [("p.txt", "a\n"), ("p.csv", "prompt\n\""), ("p.json", "[\n\"")] {
            let error = read(name, format!("{start}{}", "x".repeat(17 << 20))).unwrap_err();
            assert!(error.starts_with(&format!("{name}:2: this record is longer than the limit of 16 MiB")));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_survives_json(prompts in prop::collection::vec("x[\\[\\]{}\",\\\\\n é]{0,12}", 1..5)) {
            let records: Vec<_> = prompts.iter().map(|prompt| json!({ "prompt": prompt })).collect();
            let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
            prop_assert_eq!(&read("p.jsonl", lines).unwrap(), &prompts);
            prop_assert_eq!(&read("p.json", format!("{:#}", json!(records))).unwrap(), &prompts);
        }

        #[test]
        fn any_file_gives_prompts_or_names_itself(text in "(prompt\n)?[\\[\\]{}\",;\\\\\r\n é:a]{0,20}") {
            for name in ["p.json", "p.jsonl", "p.csv", "p.txt"] {
                prop_assert!(read(name, &text).map_or_else(|error| error.starts_with(name), |all| !all.is_empty()));
            }
        }
    }
}
