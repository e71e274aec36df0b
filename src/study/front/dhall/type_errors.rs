//! Says what is wrong with a study's types. The checker gives only a bare name, such as
//! `BinOpTypeMismatch`, or two whole types; so the smallest part that fails is found and compared here.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dhall::Ctxt;
use dhall::builtins::Builtin;
use dhall::operations::{BinOp, OpKind};
use dhall::semantics::{Hir, HirKind, NameEnv, Nir, NirKind, TyEnv, Type, type_with};
use dhall::syntax::{Expr, ExprKind, Label, Span};

use super::imports::place_in;
use super::places::resolve_names;
use super::type_advice::{advice, brief, for_alternative, incomplete, library_record};
use crate::study::front::habits;
use crate::study::problem::Problem;
use crate::study::source::{Place, Sources, shorten};
use crate::study::tree::{FieldPath, Segment};
use crate::study::{suggest, unknown_field};

pub fn explain(whole: &Expr, sources: &Sources) -> Vec<Problem> {
    let mut search = Search { sources, names: Vec::new(), problems: Vec::new() };
    Ctxt::with_new(|cx| drop(search.visit(&TyEnv::new(cx), &resolve_names(whole, &NameEnv::new()))));
    search.problems.into_iter().map(Problem::tentative).collect()
}

struct Search<'a> {
    sources: &'a Sources,
    /// The variables in scope.
    names: Vec<String>,
    problems: Vec<Problem>,
}

/// The checker's reason, where it refuses.
fn type_of<'cx>(env: &TyEnv<'cx>, hir: &Hir<'cx>) -> Result<Type<'cx>, String> {
    let check = || type_with(env, hir, None).map(|typed| typed.into_ty()).map_err(|error| error.to_string());
    catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|_| Err(String::new()))
}

fn as_type<'cx>(env: &TyEnv<'cx>, hir: &Hir<'cx>) -> Option<Type<'cx>> {
    type_with(env, hir, None).ok()?.eval_to_type(env).ok()
}

impl Search<'_> {
    /// The expression's type, or else its mistakes are added.
    fn visit<'cx>(&mut self, env: &TyEnv<'cx>, hir: &Hir<'cx>) -> Option<Type<'cx>> {
        if let HirKind::Expr(ExprKind::Let(name, annotation, value, body)) = hir.kind() {
            let found = self.visit(env, value)?;
            if let Some(annotation) = annotation {
                self.visit(env, annotation)?;
                self.compare(FieldPath::of(name.as_ref()), &annotation.eval(env), found.as_nir(), value)?;
            }
            return self.visit_under(name, &env.insert_value(name, value.eval(env), found), body);
        }
        let reason = match type_of(env, hir) {
            Ok(found) => return Some(found),
            Err(reason) => reason,
        };
        let before = self.problems.len();
        match hir.kind() {
            HirKind::MissingVar(variable) => self.unbound(variable.0.as_ref(), hir),
            HirKind::Expr(ExprKind::Lam(name, annotation, body) | ExprKind::Pi(name, annotation, body)) => {
                let argument = self.visit(env, annotation).and_then(|_| as_type(env, annotation));
                argument.and_then(|argument| self.visit_under(name, &env.insert_type(name, argument), body));
            }
            HirKind::Expr(kind) => {
                let parts = kind.map_ref(|part| self.visit(env, part).map(|found| (part, found.into_nir())));
                if let Ok(parts) = parts.traverse_ref(|part| part.clone().ok_or(())) {
                    self.blame(env, hir, &parts);
                }
            }
            _ => {}
        }
        if self.problems.len() == before {
            let name = reason.lines().next().unwrap_or_default().rsplit("error: ").next().unwrap_or_default();
            self.add(hir, Problem::new(format!("type error: {}", shorten(name, 120))));
        }
        None
    }

    fn visit_under<'cx>(&mut self, name: &Label, env: &TyEnv<'cx>, body: &Hir<'cx>) -> Option<Type<'cx>> {
        self.names.push(name.into());
        let found = self.visit(env, body);
        self.names.pop();
        found
    }

    /// Every part has a type, given beside it, and the whole has none.
    fn blame<'cx>(&mut self, env: &TyEnv<'cx>, whole: &Hir<'cx>, parts: &ExprKind<(&Hir<'cx>, Nir<'cx>)>) {
        let unnamed = FieldPath::default;
        match parts {
            ExprKind::Annot((value, found), (annotation, _)) => {
                let written = match value.kind() {
                    HirKind::Expr(ExprKind::Op(OpKind::BinOp(BinOp::RightBiasedRecordMerge, _, own))) => own,
                    _ => value,
                };
                self.compare(completed_name(annotation), &annotation.eval(env), found, written);
            }
            ExprKind::Op(OpKind::App((_, function), (argument, found))) => match function.kind() {
                NirKind::PiClosure { annot, .. } => drop(self.compare(unnamed(), annot, found, argument)),
                _ => {
                    let problem =
                        Problem::new(format!("{} is given an argument, but is no function", brief(function)));
                    self.add(argument, problem.hint("is a comma missing, or parentheses around a call?"));
                }
            },
            ExprKind::NEListLit(items) => {
                let unlike = items
                    .first()
                    .and_then(|(_, first)| Some((first, items.iter().find(|item| item.1 != *first)?)));
                if let Some((first, (item, found))) = unlike {
                    self.unlike_lists(first, found, item);
                }
            }
            ExprKind::Op(OpKind::BoolIf((_, test), (_, first), (second, found))) if brief(test) == "Bool" => {
                self.compare(unnamed(), first, found, second);
            }
            ExprKind::Op(OpKind::BinOp(operator, (_, left), (right, found))) => {
                self.operands(*operator, left, right, found);
            }
            ExprKind::Op(OpKind::Field((record, found), name)) => {
                self.missing_field(whole, &record.eval(env), found, name)
            }
            ExprKind::RecordType(fields) => {
                let values =
                    fields.iter().filter(|(_, (_, found))| !matches!(found.kind(), NirKind::Const(_)));
                values.for_each(|(name, (value, _))| self.add(value, habits::colon_after(name.as_ref())));
            }
            ExprKind::TextLit(text) => {
                let text_type = Nir::from_builtin(env.cx(), Builtin::Text);
                for ((part, found), _) in text.tail() {
                    self.compare(unnamed(), &text_type, found, part);
                }
            }
            _ => {}
        }
    }

    fn unlike_lists<'cx>(&mut self, first: &Nir<'cx>, found: &Nir<'cx>, item: &Hir) {
        let before = self.problems.len();
        self.compare(FieldPath::default(), first, found, item);
        for problem in self.problems.iter_mut().skip(before) {
            problem.message = problem.message.replace("unknown field", "not a field of the first item");
            let rule = "a list's items share one type: complete each as in llem.Experiment::{ … }";
            problem.hint.get_or_insert(rule.into());
        }
    }

    fn operands<'cx>(&mut self, operator: BinOp, left: &Nir<'cx>, right: &Hir<'cx>, found: &Nir<'cx>) {
        let rule = match (operator, left.kind(), found.kind()) {
            (BinOp::ListAppend, NirKind::ListType(first), NirKind::ListType(found)) => {
                return self.unlike_lists(first, found, right);
            }
            (BinOp::ListAppend, ..) => "`#` joins two lists of one type",
            (BinOp::TextAppend, ..) => "`++` joins two Texts",
            (BinOp::NaturalPlus | BinOp::NaturalTimes, ..) => "`+` and `*` take two Naturals",
            (BinOp::BoolEQ | BinOp::BoolNE, ..) => {
                "`==` and `!=` compare only Bools (llem.equal compares Naturals)"
            }
            (BinOp::BoolAnd | BinOp::BoolOr, ..) => "`&&` and `||` take two Bools",
            (BinOp::RecursiveRecordMerge, ..) => {
                "`/\\` merges records with no other field in common (`//` replaces)"
            }
            (BinOp::RightBiasedRecordMerge, ..) => "`//` and `::` take two records",
            _ => return,
        };
        self.add(right, Problem::new(format!("{rule}, found {} and {}", brief(left), brief(found))));
    }

    fn missing_field(&mut self, whole: &Hir, value: &Nir, found: &Nir, name: &Label) {
        let mut names: Vec<&str> = match (found.kind(), value.kind()) {
            (NirKind::RecordType(fields), _) => fields.keys().map(Label::as_ref).collect(),
            (_, NirKind::UnionType(tags)) => tags.keys().map(Label::as_ref).collect(),
            _ => {
                return self
                    .add(whole, Problem::new(format!("{} has no field `{}`", brief(found), name.as_ref())));
            }
        };
        names.sort_unstable();
        let guess = suggest::did_you_mean(name.as_ref(), names.iter().copied());
        let is_union = matches!(value.kind(), NirKind::UnionType(_));
        let hint = (guess.is_empty() || is_union)
            .then(|| format!("expected {}", shorten(&suggest::either(&names), 360)));
        let hint = for_alternative(name.as_ref()).filter(|_| !is_union).or(hint);
        self.add(whole, Problem { hint, ..Problem::new(format!("no `{}` here{guess}", name.as_ref())) });
    }

    fn unbound(&mut self, name: &str, hir: &Hir) {
        let known = self.names.iter().map(String::as_str).chain(["True", "False", "None"]);
        let problem =
            Problem::new(format!("unbound variable `{name}`{}", suggest::did_you_mean(name, known)));
        let hint = (name == "llem").then(|| "begin the file with: let llem = env:LLEM ? ./llem.dhall".into());
        let hint = hint.or_else(|| for_alternative(name));
        self.add(hir, Problem { hint, ..problem });
    }

    /// Reports each smallest difference between two types. Some if there is none.
    fn compare<'cx>(
        &mut self,
        path: FieldPath,
        expected: &Nir<'cx>,
        found: &Nir<'cx>,
        value: &Hir,
    ) -> Option<()> {
        match (expected.kind(), found.kind()) {
            _ if expected == found => return Some(()),
            (NirKind::RecordType(wanted), NirKind::RecordType(given)) => {
                let mut names: Vec<_> = given.keys().collect();
                match incomplete(wanted, given) {
                    Some(problem) => self.add(value, Problem { path: path.clone(), ..problem }),
                    None => names.extend(wanted.keys()),
                }
                names.sort();
                names.dedup();
                for name in names {
                    let mut path = path.clone();
                    path.0.push(Segment::Field(name.into()));
                    let value = written_field(value, name).unwrap_or(value);
                    match (wanted.get(name), given.get(name)) {
                        (Some(expected), Some(found)) => drop(self.compare(path, expected, found, value)),
                        (Some(expected), None) => {
                            self.add(
                                value,
                                Problem::about(path, format!("missing; expected {}", brief(expected))),
                            );
                        }
                        (None, _) if let Some(record) = library_record(wanted) => {
                            let unknown = unknown_field::explain(name.as_ref(), record);
                            self.add(
                                value,
                                Problem { hint: unknown.hint, ..Problem::about(path, unknown.message) },
                            );
                        }
                        (None, _) => {
                            let known = wanted.keys().map(Label::as_ref);
                            let guess = suggest::did_you_mean(name.as_ref(), known);
                            self.add(value, Problem::about(path, format!("unknown field{guess}")));
                        }
                    }
                }
            }
            (NirKind::ListType(expected), NirKind::ListType(found))
            | (NirKind::OptionalType(expected), NirKind::OptionalType(found)) => {
                self.compare(path, expected, found, value);
            }
            _ => {
                let message = format!("expected {}, found {}", brief(expected), brief(found));
                self.add(value, Problem { hint: advice(expected, found), ..Problem::about(path, message) });
            }
        }
        None
    }

    fn add(&mut self, hir: &Hir, problem: Problem) {
        let place = self.place(&hir.span());
        self.problems.push(Problem { placeless: place.is_none(), ..problem.at(place) });
    }

    fn place(&self, span: &Span) -> Option<Place> {
        match span {
            Span::Parsed(parsed) => {
                let text = parsed.to_input();
                place_in(
                    self.sources.all().iter().find(|source| text.strip_suffix('\n') == Some(&source.text))?,
                    span,
                )
            }
            Span::DuplicateRecordFieldsSugar(_, second) => self.place(second),
            _ => None,
        }
    }
}

/// `Experiment`, of the `llem.Experiment.Type` that `llem.Experiment::{ … }` stands for.
fn completed_name(annotation: &Hir) -> FieldPath {
    let HirKind::Expr(ExprKind::Op(OpKind::Field(schema, _))) = annotation.kind() else {
        return FieldPath::default();
    };
    match schema.kind() {
        HirKind::Expr(ExprKind::Op(OpKind::Field(_, name))) => FieldPath::of(name.as_ref()),
        _ => FieldPath::default(),
    }
}

fn written_field<'a, 'cx>(value: &'a Hir<'cx>, name: &Label) -> Option<&'a Hir<'cx>> {
    let HirKind::Expr(kind) = value.kind() else { return None };
    match kind {
        ExprKind::RecordLit(fields) => {
            fields.get(name).filter(|field| matches!(field.span(), Span::Parsed(_)))
        }
        ExprKind::SomeLit(inner) => written_field(inner, name),
        ExprKind::Op(OpKind::BinOp(_, left, right)) => {
            written_field(right, name).or_else(|| written_field(left, name))
        }
        _ => None,
    }
}
