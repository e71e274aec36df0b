//! The right answer to one question, and whether a response gives it. Pure.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reading;
use crate::engine::workload::{Choices, plain_text};
use crate::study::GradeBy;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// Any of them is right. For a choice, its letter.
    accepted: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    choices: Vec<String>,
}

impl Reference {
    /// The error goes after the field's name.
    pub fn new(answer: &Value, choices: Choices, by: GradeBy) -> Result<Self, String> {
        let spelled =
            answer.as_str().and_then(|cell| serde_json::from_str::<Vec<String>>(cell).ok()).map(Value::from);
        let answer = spelled.as_ref().unwrap_or(answer);
        let listed =
            answer.as_array().filter(|all| !all.is_empty()).map_or(std::slice::from_ref(answer), |all| all);
        let accept = |answer: &Value| {
            let text =
                plain_text(answer).ok_or("must be text, a number or a list of those, and not empty")?;
            let unfit =
                |what: &str| format!("is {:?}, which {what}", text.chars().take(60).collect::<String>());
            match by {
                GradeBy::Exact | GradeBy::Contains => Ok(text),
                GradeBy::Number => match reading::numbers(text.rsplit("####").next().unwrap_or_default())[..]
                {
                    [number] => Ok(number.to_string()),
                    _ => Err(unfit("is not one number, alone or after ####")),
                },
                GradeBy::Choice => (letter(&text, answer.is_number(), &choices).map(String::from))
                    .ok_or_else(|| unfit("is no choice's letter, text or place from 0")),
            }
        };
        let accepted = listed.iter().map(accept).collect::<Result<_, String>>()?;
        Ok(Self { accepted, choices: if by == GradeBy::Choice { choices.texts } else { Vec::new() } })
    }

    /// What was read as the answer, and whether that is right.
    pub fn mark(&self, response: &str, by: GradeBy) -> (Option<String>, bool) {
        let mut accepted = self.accepted.iter();
        let read = match by {
            GradeBy::Exact => Some(reading::bare(response)),
            GradeBy::Contains => accepted.clone().find(|answer| reading::holds(response, answer)).cloned(),
            GradeBy::Number => reading::number(response).map(|number| number.to_string()),
            GradeBy::Choice => reading::choice(response, &self.choices).map(String::from),
        };
        let is_right =
            read.as_ref().is_some_and(|read| accepted.any(|answer| reading::is_same(read, answer)));
        (read, is_right)
    }
}

fn letter(answer: &str, is_number: bool, choices: &Choices) -> Option<char> {
    let place_in = |names: &[String]| names.iter().position(|name| name == answer);
    let bare = answer.trim_matches(['(', ')', '.']).to_ascii_uppercase();
    let by_letter = reading::letters(&choices.texts).position(|letter| bare == letter.to_string());
    let by_place = (0..choices.texts.len()).find(|&place| answer.parse() == Ok(place as f64));
    let by_text = place_in(&choices.texts);
    let rest = if is_number || choices.is_from_cell { by_place.or(by_text) } else { by_text.or(by_place) };
    ('A'..='Z').nth(place_in(&choices.labels).or(by_letter).or(rest)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn accepted(record: Value, by: GradeBy) -> Result<String, String> {
        Reference::new(&record["answer"], Choices::of(&record), by).map(|it| it.accepted.join("|"))
    }

    #[test]
    fn each_layout_of_a_choice_gives_its_letter() {
        for record in [
            json!({"choices": ["1", "2", "3"], "answer": 1}),
            json!({"choices": r#"["1", "2", "3"]"#, "answer": "1.0"}),
            json!({"choices": ["0", "2", "3"], "answer": "2"}),
            json!({"choices": {"text": ["x", "y", "z"], "label": ["1", "2", "3"]}, "answer": "2"}),
            json!({"A": "x", "B": "y", "answer": "b"}),
            json!({"answer": "(B)"}),
        ] {
            assert_eq!(accepted(record.clone(), GradeBy::Choice).as_deref(), Ok("B"), "{record}");
        }
    }

    #[test]
    fn a_reference_that_no_answer_could_match_is_refused() {
        for (record, by) in [
            (json!({"choices": ["x", "y"], "answer": 2}), GradeBy::Choice),
            (json!({"answer": "3 or 4"}), GradeBy::Number),
            (json!({"answer": " "}), GradeBy::Contains),
            (json!({"answer": []}), GradeBy::Exact),
        ] {
            assert!(accepted(record.clone(), by).is_err(), "{record}");
        }
    }

    #[test]
    fn a_number_is_right_however_either_side_writes_it() {
        let reference = Reference::new(
            &json!("2 * 600 = <<2*600=1200>>1200\n#### 1,200"),
            Choices::default(),
            GradeBy::Number,
        );
        assert_eq!(reference.unwrap().mark("$1200.00", GradeBy::Number), (Some("1200".into()), true));
    }
}
