//! Conversations from a file of prompts.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::choices::{self, Choices};
use super::message::Turn;
use super::synthetic::MOST_TOKENS;
use super::trace;
use super::turns::{self, LeftOut};
use crate::engine::grading::Reference;
use crate::engine::records::{Columns, Records, at_path, field, its_fields};
use crate::study::Workload;

const LENGTHS: [&str; 7] = [
    "output_tokens",
    "output_length",
    "output_len",
    "output_tokens_count",
    "max_tokens",
    "max_completion_tokens",
    "max_new_tokens",
];

/// One record.
pub struct Prompt {
    pub line: u64,
    /// Its place among the file's prompts, from 0.
    pub question: u64,
    /// At least one.
    pub turns: Vec<Turn>,
    /// The length that the record asks for.
    pub output_tokens: Option<u32>,
    /// Under `grade`.
    pub reference: Option<Reference>,
}

/// How many records something was left out of.
#[derive(Clone, Debug, PartialEq)]
pub struct Omission {
    pub what: LeftOut,
    pub records: usize,
    pub first_line: u64,
}

pub struct PromptFile<'a> {
    records: Records,
    workload: &'a Workload,
    count: u64,
    pub omissions: Vec<Omission>,
}

impl<'a> PromptFile<'a> {
    pub fn open(root: &Path, file: &Path, workload: &'a Workload) -> Result<Self> {
        let (prompt, answer) =
            (workload.prompt_field.as_deref(), workload.grade.as_ref().map(|it| &*it.field));
        let key = prompt.map_or_else(|| turns::FIELDS.to_vec(), columns_of);
        let parts = if prompt.is_some() { &choices::LISTS[..] } else { &turns::OTHER_PARTS };
        let graded =
            answer.map(|path| [&columns_of(path)[..], &choices::LETTERS].concat()).unwrap_or_default();
        let others = [parts, &turns::SYSTEM_FIELDS, &[turns::BATCH_BODY], &LENGTHS, &graded];
        let records = Records::open(root, file, &Columns::new(&key, &others))?;
        Ok(Self { records, workload, count: 0, omissions: Vec::new() })
    }

    /// For embeddings, a `batch` of records make one prompt.
    pub fn read(&mut self) -> Result<Option<Prompt>> {
        let Some(mut prompt) = self.read_record()? else { return Ok(None) };
        for _ in 1..self.workload.batch.unwrap_or(1) {
            let Some(more) = self.read_record()? else { break };
            prompt.turns[0].extend(more.turns.into_iter().flatten());
        }
        Ok(Some(prompt))
    }

    fn read_record(&mut self) -> Result<Option<Prompt>> {
        while let Some(record) = self.records.read()? {
            let line = record.line;
            let read = prompt_of(&record.value, line, self.count, self.workload);
            let (prompt, left_out) = read.map_err(|cause| self.records.fault(line, cause))?;
            for what in left_out {
                match self.omissions.iter_mut().find(|known| known.what == what) {
                    Some(known) => known.records += 1,
                    None => self.omissions.push(Omission { what, records: 1, first_line: line }),
                }
            }
            if prompt.is_some() {
                self.count += 1;
                return Ok(prompt);
            }
        }
        ensure!(self.count > 0, "{}: the file holds no prompt", self.records.name());
        Ok(None)
    }
}

/// A dotted path is a column's whole name, or begins with one.
fn columns_of(path: &str) -> Vec<&str> {
    [path].into_iter().chain(path.split_once('.').map(|(column, _)| column)).collect()
}

fn prompt_of(
    record: &Value,
    line: u64,
    question: u64,
    workload: &Workload,
) -> Result<(Option<Prompt>, Vec<LeftOut>), String> {
    let turns::RecordTurns { turns, left_out } = turns::of(record, workload)?;
    if turns.is_empty() {
        return Ok((None, left_out));
    }
    let reference = workload.grade.as_ref().map(|grade| {
        let answer = at_path(record, &grade.field).ok_or_else(|| {
            format!("this record has no `{}`, which grade.field names{}", grade.field, its_fields(record))
        })?;
        Reference::new(answer, Choices::of(record), grade.by)
            .map_err(|cause| format!("`{}` {cause}", grade.field))
    });
    // A recorded length would cut a graded answer short.
    let is_free = workload.max_tokens.is_none()
        && workload.trace.is_none()
        && reference.is_none()
        && !workload.is_of_format_2;
    let length =
        || field(record, &LENGTHS).or_else(|| field(field(record, &[turns::BATCH_BODY])?.1, &LENGTHS));
    let length = is_free.then(length).flatten().filter(|(_, cell)| *cell != "");
    let output_tokens =
        length.map(|found| trace::count(found, MOST_TOKENS, false)).transpose()?.map(|it| it.max(1));
    Ok((Some(Prompt { line, question, turns, output_tokens, reference: reference.transpose()? }), left_out))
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
        let workload = Workload::default();
        let mut file =
            PromptFile::open(dir.path(), name.as_ref(), &workload).map_err(|error| format!("{error:#}"))?;
        let prompts = std::iter::from_fn(|| file.read().transpose());
        prompts
            .map(|prompt| {
                prompt
                    .map(|mut prompt| prompt.turns[0].pop().unwrap().text().into())
                    .map_err(|error| error.to_string())
            })
            .collect()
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
        for line in [
            "[INST] Hello [/INST]",
            "{name} went home",
            "[1] is cited",
            "\"Hi,\" she said",
            "Shorten this, text",
            "Question?",
        ] {
            assert_eq!(read("p.txt", line).unwrap(), [line]);
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        let cases: [(&str, &[u8], &str); 19] = [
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
            ("p.zip", b"PK\x03\x04\0\0", "p.zip:1: this is not text"),
            ("p.gz", b"\x1f\x8b\x08\0\0", "p.gz:1: cannot unpack the gzip"),
            ("p.jsonl", b"\"a\"\n\"caf\xe9\"\n", "p.jsonl:2: this line is not UTF-8"),
            ("p.parquet", b"PAR1", "p.parquet: cannot read it as Parquet"),
            ("p.csv", b"version https://git-lfs.github.com/spec/v1\n", "p.csv: this is a Git LFS pointer"),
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
