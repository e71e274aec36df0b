//! Arithmetic on named numbers. The parser is our own, since names hold dots and errors name their place.

const LONGEST_CHARS: usize = 2000;
const DEEPEST_BRACKETS: usize = 100;
const MINUS: &[&str] = &["-", "−"];

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

const UNARY: [(&str, Unary); 6] = [
    ("abs", f64::abs),
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
];

#[derive(Clone, Debug)]
enum Operation {
    Number(f64),
    Input(String),
    Unary(Unary),
    Binary(Binary),
}

#[derive(Clone, Debug, Default)]
pub struct Formula {
    /// Each comes after its operands.
    operations: Vec<Operation>,
    inputs: Vec<String>,
}

impl Formula {
    /// An error says what was expected, and at which character.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.chars().count() > LONGEST_CHARS {
            return Err(format!("a formula has at most {LONGEST_CHARS} characters; split it into several"));
        }
        let mut parser = Parser { text, rest: text.trim_start(), depth: 0, formula: Self::default() };
        parser.sum()?;
        if parser.rest.is_empty() { Ok(parser.formula) } else { parser.expected("one of + - * / ^") }
    }

    /// The metrics and params that it reads.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// Absent where an input is, or where a step has no finite result.
    pub fn value(&self, input: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let mut stack = Vec::new();
        for operation in &self.operations {
            let value = match operation {
                Operation::Number(number) => *number,
                Operation::Input(name) => input(name)?,
                Operation::Unary(apply) => apply(stack.pop()?),
                Operation::Binary(apply) => stack.pop().zip(stack.pop()).map(|(b, a)| apply(a, b))?,
            };
            stack.push(value.is_finite().then_some(value)?);
        }
        stack.pop()
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
    formula: Formula,
}

type Parsed = Result<(), String>;

impl<'a> Parser<'a> {
    fn expected<T>(&self, what: &str) -> Result<T, String> {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        let found = if self.rest.is_empty() { "the end".to_owned() } else { format!("`{:.20}`", self.rest) };
        Err(format!("expected {what} at character {column}, found {found}"))
    }

    fn takes(&mut self, signs: &[&str]) -> bool {
        let Some(rest) = signs.iter().find_map(|sign| self.rest.strip_prefix(sign)) else { return false };
        self.rest = rest.trim_start();
        true
    }

    /// Reads the operation's last operand.
    fn then(&mut self, operand: fn(&mut Self) -> Parsed, operation: Operation) -> Parsed {
        operand(self)?;
        self.formula.operations.push(operation);
        Ok(())
    }

    /// Operands with any of these operators between them, applied from the left.
    fn chain(&mut self, operand: fn(&mut Self) -> Parsed, operators: [(&[&str], Binary); 2]) -> Parsed {
        operand(self)?;
        while let Some((_, apply)) = operators.into_iter().find(|(signs, _)| self.takes(signs)) {
            self.then(operand, Operation::Binary(apply))?;
        }
        Ok(())
    }

    fn sum(&mut self) -> Parsed {
        self.chain(Self::product, [(&["+"], |a, b| a + b), (MINUS, |a, b| a - b)])
    }

    fn product(&mut self) -> Parsed {
        self.chain(|parser| parser.signed(Self::power), [(&["*", "×"], |a, b| a * b), (&["/"], |a, b| a / b)])
    }

    fn signed(&mut self, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let signs = std::iter::from_fn(|| self.takes(MINUS).then_some(())).count();
        if signs % 2 == 1 { self.then(operand, Operation::Unary(|a| -a)) } else { operand(self) }
    }

    fn power(&mut self) -> Parsed {
        self.operand()?;
        if self.takes(&["^", "**"]) {
            self.then(|parser| parser.signed(Self::operand), Operation::Binary(f64::powf))?;
        }
        // People read a^b^c in both orders.
        let is_chained = self.rest.starts_with('^') || self.rest.starts_with("**");
        if is_chained { self.expected("brackets around one of two powers") } else { Ok(()) }
    }

    /// What follows an opening bracket or a comma, up to the sign that closes it.
    fn until(&mut self, closing: &str, expected: &str) -> Parsed {
        self.depth += 1;
        if self.depth > DEEPEST_BRACKETS {
            return self.expected("fewer brackets inside one another");
        }
        self.sum()?;
        self.depth -= 1;
        if self.takes(&[closing]) { Ok(()) } else { self.expected(expected) }
    }

    fn operand(&mut self) -> Parsed {
        let rest = self.rest;
        let word = rest.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next().unwrap_or_default();
        let braced =
            rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).filter(|(name, _)| !name.is_empty());
        let (operation, rest) = match (number(rest), braced) {
            _ if self.takes(&["("]) => return self.until(")", "`)`"),
            (Some((number, rest)), _) => (Operation::Number(number), rest),
            (_, Some((name, rest))) => (Operation::Input(name.into()), rest),
            _ if !word.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                return self.expected("a number, a name or `(`");
            }
            _ => match rest[word.len()..].trim_start().strip_prefix('(') {
                Some(inside) => return self.call(word, inside),
                None => (Operation::Input(word.into()), &rest[word.len()..]),
            },
        };
        if let Operation::Input(name) = &operation
            && !self.formula.inputs.contains(name)
        {
            self.formula.inputs.push(name.clone());
        }
        self.rest = rest.trim_start();
        self.formula.operations.push(operation);
        Ok(())
    }

    fn call(&mut self, name: &str, inside: &'a str) -> Parsed {
        let operation = match (name, UNARY.iter().find(|(known, _)| *known == name)) {
            (_, Some((_, apply))) => Operation::Unary(*apply),
            ("min", _) => Operation::Binary(f64::min),
            ("max", _) => Operation::Binary(f64::max),
            _ => {
                return self.expected(&format!(
                    "one of the functions {}, min, max",
                    UNARY.map(|(name, _)| name).join(", ")
                ));
            }
        };
        self.rest = inside.trim_start();
        if matches!(operation, Operation::Binary(_)) {
            self.until(",", "`,` and a second value")?;
        }
        self.then(|parser| parser.until(")", "`)`"), operation)
    }
}

/// Digits and dots, with an exponent if there is one; and what follows.
fn number(text: &str) -> Option<(f64, &str)> {
    let after = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let exponent = after.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    let exponent = exponent.filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit()));
    let rest = exponent.map_or(after, |digits| digits.trim_start_matches(|c: char| c.is_ascii_digit()));
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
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
            ("--a^2", 9.0),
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
