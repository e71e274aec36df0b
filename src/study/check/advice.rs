//! What to tell someone whose field is unknown, or holds the wrong thing.

use crate::study::schema::{Field, STUDY, Shape};
use crate::study::suggest::{self, fold};
use crate::study::tree::{Kind, Node};

/// What other tools, llenergymeasure above all, call our fields.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("cmd", "command"),
    ("run", "command"),
    ("argv", "command"),
    ("environment", "env"),
    ("workdir", "cwd"),
    ("depends_on", "needs"),
    ("teardown", "finish"),
    ("runs", "cycles"),
    ("repeats", "cycles"),
    ("repetitions", "cycles"),
    ("n_cycles", "cycles"),
    ("experiment_order", "order"),
    ("experiment_gap_seconds", "config_gap_seconds"),
    ("sweep", "experiments"),
    ("task", "workload"),
    ("backend", "kind"),
    ("type", "kind"),
    ("n_prompts", "requests"),
    ("num_prompts", "requests"),
    ("dataset", "prompts"),
    ("max_output_tokens", "max_tokens"),
    ("max_new_tokens", "max_tokens"),
];

#[derive(Clone)]
pub struct Unknown {
    pub message: String,
    pub hint: Option<String>,
    /// The field that was surely meant.
    pub meant: Option<&'static Field>,
}

pub fn unknown_field(key: &str, fields: &'static [Field]) -> Unknown {
    let names = || fields.iter().map(|field| field.name);
    let ours = OTHER_NAMES.iter().find(|(theirs, _)| fold(theirs) == fold(key)).map_or(key, |(_, ours)| ours);
    let same = names().find(|name| fold(name) == fold(ours));
    // From here, then from the top: `cycles` beside `name`, or `cycles` in an experiment.
    let elsewhere = home_of(ours, fields).or_else(|| home_of(ours, &STUDY.fields));
    let slip = suggest::meant(ours, names());
    let one_slip = slip.filter(|name| strsim::damerau_levenshtein(name, ours) == 1);
    if let (None, Some(home)) = (same.or(one_slip), elsewhere) {
        return Unknown {
            message: format!("unknown field here; did you mean `{home}`?"),
            hint: None,
            meant: None,
        };
    }
    let Some(name) = same.or(slip) else {
        let nearest = suggest::nearest(key, names()).unwrap_or_default();
        return Unknown {
            message: format!("unknown field; the nearest is `{nearest}`"),
            hint: Some(format!("the fields here are {}", names().collect::<Vec<_>>().join(", "))),
            meant: None,
        };
    };
    let meant = fields.iter().find(|field| field.name == name);
    Unknown { message: format!("unknown field; did you mean `{name}`?"), hint: None, meant }
}

/// The shortest path to a field of this name below the given ones.
fn home_of(name: &str, fields: &[Field]) -> Option<String> {
    let homes = fields.iter().filter_map(|field| {
        let below = field.shape.fields();
        let rest = below.iter().any(|field| field.name == name).then(|| name.to_owned());
        let each = if matches!(field.shape, Shape::Record(_)) { "" } else { "[]" };
        Some(format!("{}{each}.{}", field.name, rest.or_else(|| home_of(name, below))?))
    });
    homes.min_by_key(|home| (home.matches('.').count(), home.contains("[]")))
}

/// How to write what was probably meant.
pub fn for_mismatch(shape: Shape, found: &Node) -> Option<String> {
    Some(match (shape, &found.kind) {
        (Shape::Command, Kind::Text(line)) => command_as_list(line),
        (Shape::List(Shape::Word), Kind::Text(line)) => format!("write {:?}", shlex::split(line)?),
        (Shape::List(Shape::Word), Kind::Number(number)) => format!("write [{number}]"),
        (Shape::List(Shape::Text), Kind::Text(text)) => format!("write [{text:?}]"),
        (Shape::List(_) | Shape::Experiments(_), Kind::Record(_)) => "put it in a list: [ { … } ]".into(),
        (Shape::Text, Kind::Number(number)) => format!("write \"{number}\""),
        (Shape::Word, Kind::Bool(value)) => format!("write \"{value}\""),
        (Shape::Word, Kind::List(_)) => {
            "join the lists instead of nesting them: @ in Nickel, # in Dhall".into()
        }
        (Shape::Word, Kind::Null) => {
            "to leave words out, join lists: in Nickel, args @ (if p.x == null then [] else [\"-x\", p.x])"
                .into()
        }
        (Shape::Record(record), Kind::List(_)) if record.name == "Study" => {
            "a study is a record: give it a `name`, and this list as its `experiments`".into()
        }
        (Shape::Bool, Kind::Text(_)) => "write it without quotes".into(),
        (Shape::Whole { .. } | Shape::Number { .. } | Shape::Positive { .. }, Kind::Text(_)) => {
            "write a bare number, with no quotes and no unit".into()
        }
        (Shape::Positive { most: 1.0 }, Kind::Number(_)) => "it is a share of the mean: 0.02 for 2%".into(),
        (Shape::Positive { .. }, Kind::Number(number)) if number.as_u64() == Some(0) => {
            "leave the field out for none".into()
        }
        (Shape::Record(record), Kind::Text(text)) if record.name == "Engine" => {
            format!("write {{ kind = {text:?}, model = … }}")
        }
        (_, Kind::Other("a function")) => "is the function missing an argument?".into(),
        (Shape::Experiments(_) | Shape::List(_) | Shape::Command, _) => return None,
        (_, Kind::List(_)) => "to try several values, make an experiment of each with llem.sweep".into(),
        _ => return None,
    })
}

fn command_as_list(line: &str) -> String {
    let needs_shell = line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '~', '\n'])
        || line.split_whitespace().next().is_some_and(|first| first.contains('='));
    match shlex::split(line) {
        Some(words) if !needs_shell && !words.is_empty() => {
            format!("no shell splits it, so write {words:?}, or for a shell [\"sh\", \"-c\", {line:?}]")
        }
        _ => format!("no shell reads it, so write [\"sh\", \"-c\", {line:?}]"),
    }
}
