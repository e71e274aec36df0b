//! Evaluates a study field by field. Nickel's own export would lose places and stop at the first error.

use nickel_lang_core::cache::CacheHub;
use nickel_lang_core::error::EvalError;
use nickel_lang_core::eval::cache::CacheImpl;
use nickel_lang_core::eval::value::{ArrayData, NickelValue, ValueContentRef};
use nickel_lang_core::eval::{Closure, Environment, VirtualMachine, VmContext};
use nickel_lang_core::position::PosIdx;
use nickel_lang_core::term::record::RecordData;

use super::errors::Explainer;
use crate::study::front::{Evaluated, too_deep};
use crate::study::limits::{DEEPEST_VALUE, MOST_NODES, thousands, too_many_candidates};
use crate::study::problem::Problem;
use crate::study::source::Place;
use crate::study::tree::{Data, FieldPath, Segment, Term};

/// An error costs a copy of Nickel's table of positions, and a sweep repeats it in every experiment.
const MOST_ERRORS: usize = 100;

struct Walker<'a> {
    context: &'a mut VmContext<CacheHub, CacheImpl>,
    standard_library: Environment,
    explainer: &'a Explainer<'a>,
    study: Closure,
    path: FieldPath,
    problems: Vec<Problem>,
    given_up: bool,
}

pub fn walk<'a>(
    context: &'a mut VmContext<CacheHub, CacheImpl>,
    study: NickelValue,
    explainer: &'a Explainer<'a>,
) -> Result<Evaluated, Vec<Problem>> {
    let standard_library = context.import_resolver.mk_eval_env(&mut context.cache);
    let (path, problems) = Default::default();
    let study = Closure::from(study);
    let mut walker = Walker {
        context,
        standard_library,
        explainer,
        study: study.clone(),
        path,
        problems,
        given_up: false,
    };
    let root = walker.term(study, None);
    let problems = std::mem::take(&mut walker.problems);
    std::mem::forget(walker);
    Ok(Evaluated { root, problems, placed: None })
}

impl Walker<'_> {
    fn place(&self, index: PosIdx) -> Option<Place> {
        self.explainer.user_files.place(self.context.pos_table.get(index))
    }

    /// As far as the outermost record, list or plain value.
    fn evaluate(&mut self, closure: Closure) -> Result<Closure, EvalError> {
        let machine = VirtualMachine::new_empty_env(self.context);
        machine.with_initial_env(self.standard_library.clone()).eval_closure(closure)
    }

    /// An error on the way there is told when the walk reaches it.
    fn has_record_at(&mut self, path: &[&str]) -> bool {
        let field = path.iter().try_fold(self.study.clone(), |closure, name| {
            let Closure { value, env } = self.evaluate(closure).ok()?;
            let ValueContentRef::Record(record) = value.content_ref() else { return None };
            let (_, field) = record.into_opt()?.fields.iter().find(|(known, _)| known.label() == *name)?;
            Some(Closure { value: field.value_with_pending_contracts()?, env })
        });
        let found = field.and_then(|field| self.evaluate(field).ok());
        found.is_some_and(|found| matches!(found.value.content_ref(), ValueContentRef::Record(_)))
    }

    fn fail(&mut self, problem: Problem) -> Data {
        self.problems.push(Problem { path: self.path.clone(), ..problem });
        self.given_up |= self.problems.len() >= MOST_ERRORS;
        Data::Failed
    }

    fn term(&mut self, closure: Closure, place: Option<Place>) -> Term {
        if self.path.0.len() > DEEPEST_VALUE && !self.given_up {
            let path = FieldPath(self.path.0.iter().take(4).cloned().collect());
            let problem = Problem { path, ..too_deep() };
            self.problems.push(problem.at(place).hint("does a value hold itself?"));
            self.given_up = true;
        }
        if self.given_up {
            return Data::Failed.into();
        }
        match self.evaluate(closure) {
            Ok(Closure { value, env }) => {
                Term { origin: self.place(value.pos_idx()), place, kind: self.kind(&value, &env) }
            }
            Err(error) => {
                Term { kind: self.fail(self.explainer.during_evaluation(error)), origin: None, place }
            }
        }
    }

    fn child(&mut self, segment: Segment, closure: Closure, place: Option<Place>) -> Term {
        self.path.0.push(segment);
        let term = self.term(closure, place);
        self.path.0.pop();
        term
    }

    fn kind(&mut self, value: &NickelValue, env: &Environment) -> Data {
        match value.content_ref() {
            ValueContentRef::Null => Data::Null,
            ValueContentRef::Bool(value) => Data::Bool(value),
            ValueContentRef::Number(_) => match serde_json::to_value(value) {
                Ok(serde_json::Value::Number(number)) => Data::Number(number),
                _ => Data::float(f64::INFINITY),
            },
            ValueContentRef::String(text) => Data::Text(text.to_string()),
            ValueContentRef::EnumVariant(variant) if variant.arg.is_none() => {
                Data::Text(variant.tag.label().into())
            }
            ValueContentRef::EnumVariant(_) => Data::Other("a tag with an argument"),
            ValueContentRef::Array(array) => {
                array.into_opt().map_or(Data::List(Vec::new()), |array| self.list(array, env))
            }
            ValueContentRef::Record(record) => {
                Data::Record(record.into_opt().map(|record| self.record(record, env)).unwrap_or_default())
            }
            ValueContentRef::CustomContract(_) | ValueContentRef::Type(_) => Data::Other("a contract"),
            _ => Data::Other("a function"),
        }
    }

    fn list(&mut self, array: &ArrayData, env: &Environment) -> Data {
        let length = array.array.len() as u64;
        // Evaluating so many would take minutes, only for them to be refused.
        if let Some(problem) =
            too_many_candidates(length).filter(|_| self.path == FieldPath::of("experiments"))
            && self.has_record_at(&["execution", "search"])
        {
            return self.fail(problem);
        }
        if length > MOST_NODES {
            let message = format!(
                "a list of {} items is over the limit of {}",
                thousands(length),
                thousands(MOST_NODES)
            );
            return self.fail(Problem::new(message));
        }
        let items = array.iter_with_pending_contracts(PosIdx::NONE).enumerate().map(|(index, item)| {
            // Evaluating a copy of the thunk lets each experiment's memory go before the next is made.
            let closure = item.as_thunk().map(|thunk| thunk.get_owned());
            let closure = closure.unwrap_or_else(|| Closure { value: item, env: env.clone() });
            let place = self.place(closure.value.pos_idx());
            self.child(Segment::Index(index), closure, place)
        });
        Data::List(items.collect())
    }

    fn record(&mut self, record: &RecordData, env: &Environment) -> Vec<(String, Term)> {
        let exported = record
            .fields
            .iter()
            .filter(|(_, field)| !field.is_empty_optional() && !field.metadata.not_exported());
        let fields = exported.map(|(name, field)| {
            let (key, place) = (name.label().to_owned(), self.explainer.user_files.place(name.pos));
            let segment = Segment::Field(key.clone());
            let Some(value) = field.value_with_pending_contracts() else {
                self.path.0.push(segment);
                let kind = self
                    .fail(Problem::new("is declared but given no value").hint(format!("write `{key} = …`")));
                self.path.0.pop();
                return (key, Term { kind, origin: None, place });
            };
            (key, self.child(segment, Closure { value, env: env.clone() }, place))
        });
        fields.collect()
    }
}
