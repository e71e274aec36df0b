//! A limit on a metric, such as `tpot_p95_seconds<=0.1`, or a choice of params, such as `model=small`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::Experiment;
use crate::record::metric;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: String,
    /// One of `<`, `<=`, `>`, `>=`, `=`, `==` and `!=`.
    pub operator: &'static str,
    operand: String,
    /// Whether the operand stood in quotes, which tell the text "1" from the number.
    is_quoted: bool,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.replace('≤', "<=").replace('≥', ">=");
        let parsed = text.find(['<', '>', '=', '!']).and_then(|at| {
            let (name, rest) = text.split_at(at);
            let operator =
                ["<=", ">=", "==", "!=", "<", ">", "="].into_iter().find(|sign| rest.starts_with(sign))?;
            let written = rest[operator.len()..].trim();
            let operand = written.trim_matches(['"', '\'']).to_owned();
            Some(Self { name: name.trim().to_owned(), operator, is_quoted: operand != written, operand })
        });
        let advice = "write NAME, one of < <= > >= = !=, and a value, in quotes that keep it from the shell: \
                      'tpot_p95_seconds<=0.1'";
        parsed.filter(|found| !found.name.is_empty() && !found.operand.is_empty()).ok_or(advice.to_owned())
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = if self.is_quoted && self.operand.parse::<Value>().is_ok() { "\"" } else { "" };
        write!(f, "{} {} {quote}{}{quote}", self.name, self.operator, self.operand)
    }
}

impl Condition {
    /// Why it cannot be a limit on a metric.
    pub fn mistake_as_limit(&self) -> Option<String> {
        let is_share = metric::find(&self.name).is_some_and(|entry| entry.unit == metric::SHARE);
        match self.number() {
            None => Some(format!(
                "{self}: give one plain number, in the unit that ends the metric's name (0.1, not 100ms; 0.95, not 95%)"
            )),
            Some(number) if is_share && number > 1.0 => {
                Some(format!("{self}: this metric is a share of 1, so write {}", number / 100.0))
            }
            Some(_) => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        self.operand.parse().ok().filter(|number: &f64| number.is_finite())
    }

    fn accepts(&self, order: Option<Ordering>) -> bool {
        match (self.operator, order) {
            ("!=", _) => order != Some(Ordering::Equal),
            (_, Some(Ordering::Less)) => self.operator.starts_with('<'),
            (_, Some(Ordering::Greater)) => self.operator.starts_with('>'),
            (_, Some(Ordering::Equal)) => self.operator.ends_with('='),
            (_, None) => false,
        }
    }

    pub fn holds_for(&self, value: f64) -> bool {
        self.accepts(self.number().and_then(|number| value.partial_cmp(&number)))
    }

    /// Whether the experiment's param of this name, or its `name`, meets the condition.
    pub fn selects(&self, experiment: &Experiment) -> bool {
        let is_equal = match experiment.params.get(&self.name) {
            Some(Value::Number(number)) => {
                return number.as_f64().is_some_and(|number| self.holds_for(number));
            }
            Some(Value::String(text)) => *text == self.operand,
            Some(other) => self.operand.parse::<Value>().is_ok_and(|value| value == *other),
            None => self.name == "name" && experiment.name == self.operand,
        };
        self.accepts(is_equal.then_some(Ordering::Equal))
    }

    /// As `selects`, but `v="1"` means only the text, and `v=1` only the number.
    pub fn selects_exactly(&self, experiment: &Experiment) -> bool {
        let is_text = experiment.params.get(&self.name).is_none_or(Value::is_string);
        let is_ambiguous = self.operand.parse::<Value>().is_ok();
        match self.operator {
            "=" | "==" | "!=" if is_ambiguous && is_text != self.is_quoted => self.operator == "!=",
            _ => self.selects(experiment),
        }
    }

    /// `a < 1 and b = x`.
    pub fn join(conditions: &[Self]) -> String {
        conditions.iter().map(Self::to_string).collect::<Vec<_>>().join(" and ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_decides_its_boundary() {
        let verdicts =
            |text: &str| [0.9, 1.0, 1.1].map(|value| text.parse::<Condition>().unwrap().holds_for(value));
        assert_eq!(verdicts("x<=1"), [true, true, false]);
        assert_eq!(verdicts(" x < 1e0 "), [true, false, false]);
        assert_eq!(verdicts("x≥1"), [false, true, true]);
        assert_eq!(verdicts("x>1"), [false, false, true]);
        assert_eq!(verdicts("x==1"), [false, true, false]);
        assert_eq!(verdicts("x!=1"), [true, false, true]);
    }

    #[test]
    fn half_a_condition_is_refused() {
        ["x", "x<=", "<=1", "x!1", ""]
            .iter()
            .for_each(|text| assert!(text.parse::<Condition>().is_err(), "{text}"));
    }
}
