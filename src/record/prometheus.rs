//! A Prometheus series, `name{label="value"}`, as a page writes it and as a study selects it.

use std::collections::BTreeMap;

#[derive(Debug, Default, PartialEq)]
pub struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c)).unwrap_or(text.len());
    (end > 0).then(|| (&text[..end], text[end..].trim_start()))
}

impl Series {
    /// Also gives the text after it.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let (name, rest) = split_name(text)?;
        let mut series = Self { name: name.to_owned(), ..Self::default() };
        let Some(mut rest) = rest.strip_prefix('{') else { return Some((series, rest)) };
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            if let Some(after) = rest.strip_prefix('}') {
                return Some((series, after.trim()));
            }
            let (label, after) = split_name(rest)?;
            // A value is quoted and escaped as in JSON.
            let mut values =
                serde_json::Deserializer::from_str(after.strip_prefix('=')?).into_iter::<String>();
            series.labels.insert(label.to_owned(), values.next()?.ok()?);
            rest = after.get(1 + values.byte_offset()..)?;
        }
    }

    /// A series with nothing after it.
    pub fn selector(text: &str) -> Option<Self> {
        Self::parse(text).filter(|(_, rest)| rest.is_empty()).map(|(series, _)| series)
    }

    pub fn selects(&self, row: &Self) -> bool {
        let has =
            |(label, value): (&String, &String)| row.labels.get(label).map_or("", String::as_str) == value;
        self.name == row.name && self.labels.iter().all(has)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_labels_value_may_hold_anything() {
        let (row, rest) = Series::parse(r#"rack:watts{ a = "x,y=\"}\\", b="é",} 12 99"#).unwrap();
        assert_eq!(
            (&*row.name, &*row.labels["a"], &*row.labels["b"], rest),
            ("rack:watts", r#"x,y="}\"#, "é", "12 99")
        );
    }

    #[test]
    fn a_query_is_no_selector() {
        for text in ["", "sum(a)", r#"a{b=~"c"}"#, r#"a{b!="c"}"#, "a{b=c}", r#"a{b="c""#, "a * 2"] {
            assert_eq!(Series::selector(text), None, "{text}");
        }
    }
}
