//! Finds where each value was written. Evaluation forgets spans, so here every record literal is given
//! hidden fields that hold its places, and the study is evaluated again without its types.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};

use dhall::Ctxt;
use dhall::operations::{BinOp, OpKind};
use dhall::semantics::{Hir, HirKind, NameEnv, Nir, NirKind};
use dhall::syntax::{Expr, ExprKind, Label, NumKind, Span};

use super::imports::{Program, place_in};
use crate::study::limits::DEEPEST_VALUE;
use crate::study::source::{Place, Source};
use crate::study::tree::{Data, Term};

/// Ends the name of a hidden field. Alone, it names the place of the record itself.
const MARK: char = '\0';

/// What is ill-typed comes out as [`Data::Failed`], or as nothing at all.
pub fn evaluate_untyped(program: &Program) -> Option<Term> {
    let marked = program.assemble(|module| match &module.source {
        Some(source) => mark(&module.expr, source),
        None => module.expr.clone(),
    });
    let evaluate =
        || Ctxt::with_new(|cx| term(&resolve_names(&marked, &NameEnv::new()).eval_closed_expr(cx), 0));
    catch_unwind(AssertUnwindSafe(evaluate)).ok()
}

/// The form that Dhall's checker and evaluator take, which the crate hands out only once it is well typed.
pub fn resolve_names<'cx>(expr: &Expr, scope: &NameEnv) -> Hir<'cx> {
    let made = |kind| Hir::new(HirKind::Expr(kind), expr.span());
    match expr.kind() {
        ExprKind::Var(name) => Hir::new(
            scope.unlabel_var(name).map_or_else(|| HirKind::MissingVar(name.clone()), HirKind::Var),
            expr.span(),
        ),
        // `T::r` is `(T.default // r) : T.Type`.
        ExprKind::Op(OpKind::Completion(schema, record)) => {
            let part =
                |name: &str| made(ExprKind::Op(OpKind::Field(resolve_names(schema, scope), name.into())));
            let merged =
                OpKind::BinOp(BinOp::RightBiasedRecordMerge, part("default"), resolve_names(record, scope));
            made(ExprKind::Annot(made(ExprKind::Op(merged)), part("Type")))
        }
        kind => made(kind.map_ref_maybe_binder(|binder, part| match binder {
            Some(name) => resolve_names(part, &scope.insert(name)),
            None => resolve_names(part, scope),
        })),
    }
}

fn mark(expr: &Expr, source: &Source) -> Expr {
    let hidden = |name: &Label, value: &Expr| {
        let Place { file, offset } = place_in(source, &value.span())?;
        let number = ExprKind::Num(NumKind::Natural(u64::from(file) << 32 | u64::from(offset)));
        Some((Label::from(format!("{}{MARK}", name.as_ref())), Expr::new(number, Span::Artificial)))
    };
    let mut kind = expr.kind().map_ref(|part| mark(part, source));
    match &mut kind {
        ExprKind::RecordLit(fields) => {
            let places = fields.iter().filter_map(|(name, value)| hidden(name, value));
            let places: Vec<_> = places.chain(hidden(&"".into(), expr)).collect();
            fields.extend(places);
        }
        ExprKind::Op(OpKind::With(record, path, value)) => {
            if let Some((last, outer)) = path.split_last()
                && let Some((name, place)) = hidden(last, value)
            {
                let with = OpKind::With(record.clone(), [outer, &[name]].concat(), place);
                *record = Expr::new(ExprKind::Op(with), Span::Artificial);
            }
        }
        _ => {}
    }
    Expr::new(kind, expr.span())
}

fn term(value: &Nir, depth: usize) -> Term {
    Term::from(match value.kind() {
        _ if depth > DEEPEST_VALUE => Data::Failed,
        NirKind::Num(number) => super::number(number),
        NirKind::TextLit(text) => text.as_text().map_or(Data::Failed, Data::Text),
        NirKind::EmptyOptionalLit(_) => Data::Null,
        NirKind::NEOptionalLit(value) => return term(value, depth),
        NirKind::EmptyListLit(item) => match item.kind() {
            NirKind::RecordType(fields) if is_entry(fields) => Data::Record(Vec::new()),
            _ => Data::List(Vec::new()),
        },
        NirKind::NEListLit(items) => match items.iter().map(entry).collect() {
            Some(entries) => return record(entries, depth),
            None => Data::List(items.iter().map(|item| term(item, depth + 1)).collect()),
        },
        NirKind::RecordLit(fields) => {
            return record(fields.iter().map(|(name, value)| (name.into(), value)).collect(), depth);
        }
        NirKind::UnionLit(tag, value, _) => super::alternative(tag.into(), Some(term(value, depth + 1).kind)),
        NirKind::UnionConstructor(tag, tags) if matches!(tags.get(tag), Some(None)) => {
            super::alternative(tag.into(), None)
        }
        NirKind::LamClosure { annot, .. } if is_params(annot) => {
            Data::Other("axes with no `llem.sweep` around them")
        }
        NirKind::LamClosure { .. } => Data::Other("a function"),
        NirKind::BuiltinType(_) | NirKind::RecordType(_) | NirKind::UnionType(_) | NirKind::ListType(_) => {
            Data::Other("a type")
        }
        _ => Data::Failed,
    })
}

/// Whether the type is what the library's `Sweep` is a function of.
pub fn is_params(of: &Nir) -> bool {
    matches!(of.kind(), NirKind::ListType(item) if matches!(item.kind(), NirKind::RecordType(fields) if is_entry(fields)))
}

fn is_entry(fields: &HashMap<Label, Nir>) -> bool {
    fields.contains_key("mapKey") && fields.contains_key("mapValue")
}

/// An item of what `toMap` gives.
fn entry<'a, 'cx>(item: &'a Nir<'cx>) -> Option<(String, &'a Nir<'cx>)> {
    let NirKind::RecordLit(fields) = item.kind() else { return None };
    let NirKind::TextLit(key) = fields.get("mapKey")?.kind() else { return None };
    Some((key.as_text()?, fields.get("mapValue")?))
}

fn record(fields: BTreeMap<String, &Nir>, depth: usize) -> Term {
    let place = |name: &str| match fields.get(&format!("{name}{MARK}"))?.kind() {
        NirKind::Num(NumKind::Natural(both)) => {
            Some(Place { file: (both >> 32) as u32, offset: *both as u32 })
        }
        _ => None,
    };
    let visible = fields.iter().filter(|(name, _)| !name.ends_with(MARK));
    let terms =
        visible.map(|(name, value)| (name.clone(), Term { place: place(name), ..term(value, depth + 1) }));
    Term { kind: Data::Record(terms.collect()), origin: place(""), place: None }
}
