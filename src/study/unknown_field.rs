//! What to tell someone whose field is unknown. A wrong suggestion would change their experiment, so only a
//! sure one is made.

use super::other_names::{ENGINE_FLAG, IN_SECONDS, OTHER_NAMES};
use super::schema::{self, Field, Record, STUDY, Shape};
use super::suggest::fold;

const UNITS_OF_TIME: [&str; 10] =
    ["s", "sec", "secs", "ms", "millis", "milliseconds", "min", "mins", "minutes", "hours"];

#[derive(Clone)]
pub struct Unknown {
    pub message: String,
    pub hint: Option<String>,
    /// The field of the same record that was surely meant.
    pub meant: Option<&'static Field>,
}

pub fn explain(key: &str, record: &'static Record) -> Unknown {
    let said = |message: String, note: &str, meant| Unknown {
        message,
        hint: (!note.is_empty()).then(|| note.to_owned()),
        meant,
    };
    let here = |(field, note): (&'static Field, &str)| {
        said(format!("unknown field; did you mean `{}`?", field.name), note, Some(field))
    };
    let elsewhere = |(field, note): (&'static Field, &str)| {
        let home = home_of(field, record).or_else(|| home_of(field, &STUDY));
        said(format!("unknown field here; did you mean `{}`?", home.unwrap_or_default()), note, None)
    };
    let everywhere = || schema::records().into_iter().flat_map(|record| &record.fields);
    let is_here = |(field, _): &(&Field, &str)| field.record == record.name;
    let nearest = |(field, _): &(&Field, &str)| {
        let depth = |home: String| (home.matches('.').count(), home.contains("[]"));
        let below = home_of(field, record).map(depth);
        (below.is_none(), below.or_else(|| home_of(field, &STUDY).map(depth)))
    };
    let named: Vec<_> =
        known_as(key).chain(everywhere().filter(|f| is_spelling(key, f.name)).map(|f| (f, ""))).collect();
    let misspelt = || misspelt_in(key, record.fields.iter());
    if let Some(found) =
        named.iter().copied().find(is_here).or_else(|| misspelt().filter(|_| named.is_empty()))
    {
        return here(found);
    }
    if let Some(found) = named.into_iter().min_by_key(nearest) {
        return elsewhere(found);
    }
    if record.name == "Engine" {
        return said("unknown field; did you mean to put it in `args`?".into(), ENGINE_FLAG, None);
    }
    let names: Vec<_> = record.fields.iter().map(|field| field.name).collect();
    said("unknown field".into(), &format!("the fields here are {}", names.join(", ")), None)
}

/// The key is the name, but for case, separators and a leading `n_` or `num_`.
fn is_spelling(key: &str, name: &str) -> bool {
    let uncounted = key.strip_prefix("n_").or(key.strip_prefix("num_")).unwrap_or(key);
    [key, uncounted].into_iter().any(|key| fold(key) == fold(name))
}

fn known_as(key: &str) -> impl Iterator<Item = (&'static Field, &'static str)> {
    let listed =
        OTHER_NAMES.iter().filter(|names| names.theirs.split(' ').any(|name| is_spelling(key, name)));
    listed.filter_map(|names| Some((schema::field(names.ours)?, names.note)))
}

/// The one field that the key is a slip of the finger for, or a shorter form of.
fn misspelt_in(
    key: &str,
    fields: impl Iterator<Item = &'static Field> + Clone,
) -> Option<(&'static Field, &'static str)> {
    let (stem, note) = match key.rsplit_once('_').filter(|(_, unit)| UNITS_OF_TIME.contains(unit)) {
        Some((stem, _)) => (format!("{stem}_seconds"), IN_SECONDS),
        None => (key.to_owned(), ""),
    };
    let tests: [fn(&str, &str) -> bool; 3] = [is_slip, lacks_only_unit, is_part];
    tests.into_iter().find_map(|test| {
        let mut fitting = fields.clone().filter(|field| test(&stem, field.name));
        fitting.next().filter(|_| fitting.next().is_none()).map(|field| (field, note))
    })
}

/// One slip in all, or one in each word. Two in a word make another word: `min` and `max`, `ttft` and `tpot`.
fn is_slip(key: &str, name: &str) -> bool {
    let is_near = |a: &str, b: &str| {
        let (a, b) = (fold(a), fold(b));
        strsim::damerau_levenshtein(&a, &b) <= [0, 0, 0, 1, 1, 1, 1, 1].get(b.len()).copied().unwrap_or(2)
    };
    let words = |text: &str| text.split('_').count();
    strsim::damerau_levenshtein(&fold(key), &fold(name)) <= usize::from(name.len() > 2)
        || (words(key) == words(name) && key.split('_').zip(name.split('_')).all(|(a, b)| is_near(a, b)))
}

fn lacks_only_unit(key: &str, name: &str) -> bool {
    let (stem, unit) = name.rsplit_once('_').unwrap_or_default();
    ["seconds", "watts", "mhz", "celsius"].contains(&unit) && is_slip(key, stem)
}

/// The key is how the name begins, as `temp` is, or is some of its words.
fn is_part(key: &str, name: &str) -> bool {
    let begins = fold(key).len() >= 4 && fold(name).starts_with(&fold(key));
    begins || key.split('_').all(|word| name.split('_').any(|own| own == word))
}

/// The path to the field from a record above it, such as `experiments[].workload.rate`.
fn home_of(wanted: &Field, from: &Record) -> Option<String> {
    // `setup` comes after `finish`, and is the likelier home of a step's field.
    from.fields.iter().rev().find_map(|field| {
        if (field.record, field.name) == (wanted.record, wanted.name) {
            return Some(field.name.to_owned());
        }
        let each = if matches!(field.shape, Shape::Record(_)) { "" } else { "[]" };
        Some(format!("{}{each}.{}", field.name, home_of(wanted, field.shape.record()?)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suggestion(record: &str, key: &str) -> String {
        let record = schema::records().into_iter().find(|each| each.name == record).unwrap();
        explain(key, record).message.split('`').nth(1).unwrap_or_default().to_owned()
    }

    #[test]
    fn every_other_name_leads_to_its_field() {
        for names in OTHER_NAMES {
            let (holder, ours) = names.ours.rsplit_once('.').unwrap_or(("", names.ours));
            let record = schema::field(holder).map_or(*STUDY, |field| field.shape.record().unwrap());
            for theirs in names.theirs.split(' ') {
                assert!(record.fields.iter().all(|field| field.name != theirs), "{theirs} is ours");
                assert_eq!(suggestion(record.name, theirs), ours, "{theirs}");
            }
        }
    }

    #[test]
    fn slips_short_forms_and_strays_are_recognised() {
        let cases = [
            ("Execution", "cylces", "cycles"),
            ("Execution", "configGap", "config_gap_seconds"),
            ("Execution", "timeout", "timeout_seconds"),
            ("Execution", "cooldown", "cool_down"),
            ("Execution", "max_tokens", "experiments[].workload.max_tokens"),
            ("Workload", "concurency", "concurrency"),
            ("Workload", "num_requests", "requests"),
            ("Workload", "max-concurrency", "concurrency"),
            ("Workload", "duration", "duration_seconds"),
            ("Workload", "temp", "temperature"),
            ("Workload", "ttft_seconds", "slo.ttft_seconds"),
            ("Workload", "dtype", "experiments[].engine.args"),
            ("Slo", "ttft_ms", "ttft_seconds"),
            ("Gpu", "power_limit", "power_limit_watts"),
            ("Engine", "swap_space", "args"),
            ("Experiment", "osl", "workload.max_tokens"),
            ("Experiment", "cycles", "execution.cycles"),
            ("Study", "seed", "execution.seed"),
        ];
        for (record, key, expected) in cases {
            assert_eq!(suggestion(record, key), expected, "{key} in {record}");
        }
    }

    #[test]
    fn a_word_that_only_looks_alike_gets_no_suggestion() {
        let cases = [
            ("Workload", "tokens"),
            ("Workload", "total_tokens"),
            ("Workload", "tokenizer"),
            ("Workload", "batch_size"),
            ("Execution", "min_seconds"),
            ("Until", "min_cycles"),
            ("Study", "colour"),
        ];
        for (record, key) in cases {
            assert_eq!(suggestion(record, key), "", "{key} in {record}");
        }
    }
}
