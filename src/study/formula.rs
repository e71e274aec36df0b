//! Arithmetic on named numbers.
//!
//! exmex orders and evaluates the operations. Its own names cannot hold a dot or begin with `max`,
//! and its errors name no place, so the text is first checked and respelled here.

use exmex::{BinOp, Express, FlatEx, MakeOperators, MatchLiteral, Operator};

const LONGEST_CHARS: usize = 2000;
const FUNCTIONS: [&str; 8] = ["abs", "sqrt", "exp", "ln", "log2", "log10", "min", "max"];

#[derive(Clone, Debug)]
pub struct Formula(FlatEx<f64, Operators, Number>);

impl Formula {
    /// An error says what was expected, and at which character.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.chars().count() > LONGEST_CHARS {
            return Err(format!("a formula has at most {LONGEST_CHARS} characters; split it into several"));
        }
        FlatEx::parse_wo_compile(&respell(text)?).map(Self).map_err(|error| error.to_string())
    }

    /// The metrics and params that it reads.
    pub fn inputs(&self) -> &[String] {
        self.0.var_names()
    }

    /// Absent where an input is, or where a step has no finite result.
    pub fn value(&self, input: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let inputs: Vec<f64> = self.inputs().iter().map(|name| input(name)).collect::<Option<_>>()?;
        self.0.eval(&inputs).ok().filter(|value| value.is_finite())
    }
}

/// NaN marks a step without a finite result, and no later step may turn it back into a number.
fn checked(a: f64, b: f64, result: f64) -> f64 {
    if a.is_finite() && b.is_finite() && result.is_finite() { result } else { f64::NAN }
}

#[derive(Clone, Debug)]
struct Operators;

impl MakeOperators<f64> for Operators {
    fn make<'a>() -> Vec<Operator<'a, f64>> {
        let binary = |sign, prio, apply: fn(f64, f64) -> f64| {
            Operator::make_bin(sign, BinOp { apply, prio, is_commutative: false })
        };
        vec![
            binary("min", 0, |a, b| checked(a, b, a.min(b))),
            binary("max", 0, |a, b| checked(a, b, a.max(b))),
            binary("+", 1, |a, b| a + b),
            binary("-", 1, |a, b| a - b),
            binary("*", 2, |a, b| a * b),
            binary("/", 2, |a, b| checked(a, b, a / b)),
            // A leading minus, respelled as `0 ~ x`, so that -x^2 is -(x^2).
            binary("~", 3, |_, b| -b),
            binary("^", 4, |a, b| checked(a, b, a.powf(b))),
            Operator::make_unary("neg", |a: f64| -a),
            Operator::make_unary("abs", f64::abs),
            Operator::make_unary("sqrt", f64::sqrt),
            Operator::make_unary("exp", |a: f64| checked(a, a, a.exp())),
            Operator::make_unary("ln", f64::ln),
            Operator::make_unary("log2", f64::log2),
            Operator::make_unary("log10", f64::log10),
        ]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Number;

impl MatchLiteral for Number {
    /// Digits and dots, with an exponent if there is one.
    fn is_literal(text: &str) -> Option<&str> {
        let after = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let exponent =
            after.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
        let exponent = exponent.filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit()));
        let rest = exponent.map_or(after, |digits| digits.trim_start_matches(|c: char| c.is_ascii_digit()));
        Some(&text[..text.len() - rest.len()]).filter(|number| number.parse::<f64>().is_ok())
    }
}

/// An open bracket. Between the two arguments of `min` or `max` stands that word, as an operator.
struct Bracket<'a> {
    /// The function whose comma has yet to come.
    awaited: Option<&'a str>,
    closing: &'static str,
}

/// In exmex's spelling, with every name in braces.
fn respell(text: &str) -> Result<String, String> {
    let (mut words, mut brackets) = (Vec::<String>::new(), Vec::<Bracket>::new());
    let (mut rest, mut wants_operand) = (text.trim_start(), true);
    loop {
        let expected = |what: &str| {
            let column = text[..text.len() - rest.len()].chars().count() + 1;
            let found = if rest.is_empty() { "the end".to_owned() } else { format!("`{rest:.20}`") };
            format!("expected {what} at character {column}, found {found}")
        };
        let awaited = brackets.last().and_then(|bracket| bracket.awaited);
        let (word, length) = match rest.chars().next() {
            Some('-' | '−') if wants_operand => {
                let binds_tightly =
                    words.last().is_some_and(|last| ["^", "0 ~", "neg"].contains(&last.as_str()));
                (if binds_tightly { "neg" } else { "0 ~" }.to_owned(), rest.ceil_char_boundary(1))
            }
            Some('(') if wants_operand => {
                brackets.push(Bracket { awaited: None, closing: ")" });
                ("(".to_owned(), 1)
            }
            _ if wants_operand => {
                let (operand, length) = operand(rest).ok_or_else(|| expected("a number, a name or `(`"))?;
                let name = &rest[..length];
                match rest[length..].trim_start().strip_prefix('(') {
                    Some(inside) if FUNCTIONS.contains(&name) => {
                        let awaited = Some(name).filter(|name| ["min", "max"].contains(name));
                        brackets.push(Bracket { awaited, closing: "))" });
                        let opening = if awaited.is_some() { "((".to_owned() } else { format!("({name}(") };
                        (opening, rest.len() - inside.len())
                    }
                    Some(_) if operand.starts_with('{') => {
                        return Err(expected(&format!("one of the functions {}", FUNCTIONS.join(", "))));
                    }
                    _ => {
                        wants_operand = false;
                        (operand, length)
                    }
                }
            }
            Some(',') if awaited.is_some() => {
                wants_operand = true;
                let function = brackets.last_mut().and_then(|bracket| bracket.awaited.take());
                (format!(") {} (", function.unwrap_or_default()), 1)
            }
            Some(')') | None if awaited.is_some() => return Err(expected("`,` and a second value")),
            Some(')') => (brackets.pop().ok_or_else(|| expected("one of + - * / ^"))?.closing.to_owned(), 1),
            Some(sign @ ('+' | '-' | '−' | '*' | '×' | '/' | '^')) => {
                wants_operand = true;
                match sign {
                    '*' if rest.starts_with("**") => ("^".to_owned(), 2),
                    _ => (sign.to_string().replace('−', "-").replace('×', "*"), sign.len_utf8()),
                }
            }
            None if brackets.is_empty() => return Ok(words.join(" ")),
            None => return Err(expected("`)`")),
            Some(_) => return Err(expected("one of + - * / ^")),
        };
        // People read a^b^c in both orders.
        let mut earlier = words.iter().rev().skip(1).skip_while(|word| *word == "neg");
        if word == "^" && earlier.next().is_some_and(|sign| sign == "^") {
            return Err(expected("brackets around one of two powers"));
        }
        words.push(word);
        rest = rest[length..].trim_start();
    }
}

/// The number or name that begins the text, respelled, and its length there.
fn operand(text: &str) -> Option<(String, usize)> {
    if let Some(number) = Number::is_literal(text) {
        return Some((number.to_owned(), number.len()));
    }
    if text.starts_with('{') {
        return text.find('}').filter(|&end| end > 1).map(|end| (text[..=end].to_owned(), end + 1));
    }
    let length = text.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).unwrap_or(text.len());
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        .then(|| (format!("{{{}}}", &text[..length]), length))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> Option<f64> {
        let known =
            [("a", 3.0), ("zero", 0.0), ("max_rss_bytes", 8.0), ("phase.x.joules", 6.0), ("pass@1", 0.5)];
        let input = |name: &str| known.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
        Formula::parse(text).unwrap_or_else(|error| panic!("{text}: {error}")).value(input)
    }

    #[test]
    fn arithmetic_reads_as_it_does_on_paper() {
        let cases = [
            ("10 - a - 2 + 1", 6.0),
            ("24 / a / 2 * 4", 16.0),
            ("-a^2", -9.0),
            ("2 * -a ** 2", -18.0),
            ("2^-1 - -a", 3.5),
            ("--a", 3.0),
            ("6 / -a * 2", -4.0),
            ("1e6 * 2.5E-6 + .5", 3.0),
            ("max_rss_bytes / phase.x.joules × a", 4.0),
            ("{pass@1} * 4", 2.0),
            ("2 * min(a + 1, max(1, 2) * 5) + sqrt (a * a)^2", 17.0),
            ("\t(a)\n", 3.0),
            ("7", 7.0),
        ];
        cases.into_iter().for_each(|(text, expected)| assert_eq!(value(text), Some(expected), "{text}"));
    }

    #[test]
    fn a_missing_input_or_a_step_without_a_result_leaves_it_absent() {
        let cases =
            ["a / zero", "1 / (1 / zero)", "min(a / zero, 1)", "0 * other", "exp(ln(zero))", "(a / zero)^0"];
        cases.into_iter().for_each(|text| assert_eq!(value(text), None, "{text}"));
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        let error = |text| Formula::parse(text).unwrap_err();
        assert_eq!(error("a * / b"), "expected a number, a name or `(` at character 5, found `/ b`");
        assert_eq!(error("(é + 1"), "expected `)` at character 7, found the end");
        assert_eq!(error("2 a"), "expected one of + - * / ^ at character 3, found `a`");
        assert!(error("log(a)").contains("log10") && error("min(a)").contains("second"));
        assert!(error("2^3^2").contains("brackets") && error("").contains("the end"));
    }

    proptest! {
        #[test]
        fn no_text_panics(text in r"([-+*/^(), a1.e{}−]|min|ln){0,12}") {
            if let Ok(formula) = Formula::parse(&text) {
                prop_assert!(formula.value(|_| Some(2.0)).is_none_or(f64::is_finite));
            }
        }
    }
}
