//! Reads a study's imports ahead of Nickel, so that they are decoded like the study and find the library.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use nickel_lang_core::ast::{Ast, Import, Node};
use nickel_lang_core::cache::{AstEntryState, CacheHub, InputFormat, SourcePath, normalize_abs_path};
use nickel_lang_core::files::FileId;
use nickel_lang_core::position::TermPos;
use nickel_lang_core::traverse::{TraverseAlloc, TraverseControl};

use super::UserFiles;
use super::errors::Explainer;
use crate::study::front::GENERATED;
use crate::study::problem::Problem;
use crate::study::source::{Source, Sources};
use crate::study::{NICKEL_LIBRARY, schema, suggest};

const LIBRARY_NAME: &str = "llem.ncl";

struct Wanted {
    written: PathBuf,
    format: InputFormat,
    position: TermPos,
}

/// Puts the study and all that it imports in the cache.
pub fn register(
    main: Source,
    sources: &mut Sources,
    cache: &mut CacheHub,
) -> Result<(FileId, UserFiles), Vec<Problem>> {
    let main_id = add(cache, &main.path, InputFormat::Nickel, &main.text);
    let mut seen = HashSet::from([(main.path.clone(), InputFormat::Nickel)]);
    let mut libraries = HashSet::new();
    let mut user_files = UserFiles([(main_id, main.clone())].into());
    let (mut unread, mut problems) = (vec![(main_id, main)], Vec::new());
    while let Some((id, importer)) = unread.pop() {
        if let Err(errors) = cache.parse_to_ast(id) {
            let explainer = Explainer { files: cache.sources.files(), user_files: &user_files };
            problems.extend(explainer.before_evaluation(errors.into()));
        }
        for Wanted { written, format, position } in cache.asts.get(id).map(imports).unwrap_or_default() {
            let path = normalize_abs_path(&importer.folder().join(&written));
            let is_new = seen.insert((path.clone(), format));
            if is_library(&written, &path) {
                libraries.insert(path);
            } else if is_new {
                match sources.import(&path) {
                    Ok(source) => {
                        let id = add(cache, &path, format, &source.text);
                        user_files.0.insert(id, source.clone());
                        unread.extend((format == InputFormat::Nickel).then_some((id, source)));
                    }
                    Err(cause) => {
                        problems.push(unreadable(&written, &path, cause).at(user_files.place(position)))
                    }
                }
            }
        }
    }
    libraries.iter().for_each(|path| add_library(cache, path));
    if problems.is_empty() { Ok((main_id, user_files)) } else { Err(problems) }
}

fn add(cache: &mut CacheHub, path: &Path, format: InputFormat, text: &str) -> FileId {
    cache.sources.add_string(SourcePath::Path(path.to_owned(), format), text.to_owned())
}

/// Nickel would stop at the first broken contract and blame a whole record. llem checks the same and
/// more itself, so in the copy that a study is given, the contracts let any record through.
fn add_library(cache: &mut CacheHub, path: &Path) {
    let functions = NICKEL_LIBRARY.split(GENERATED).next().unwrap_or_default();
    let open: String =
        schema::records().iter().map(|record| format!("{} = {{ .. }}, ", record.name)).collect();
    let id = add(cache, path, InputFormat::Nickel, &format!("{functions}\n{open}}}"));
    // The tests check its types; doing so again would cost every study milliseconds.
    if cache.parse_to_ast(id).is_ok() {
        let _ = cache.asts.update_state(id, AstEntryState::Typechecked);
    }
}

/// The bare name always means the built-in library, so a copy kept for an editor cannot go stale.
fn is_library(written: &Path, path: &Path) -> bool {
    let is_copy = || std::fs::read(path).is_ok_and(|bytes| bytes == NICKEL_LIBRARY.as_bytes());
    written.strip_prefix(".").unwrap_or(written) == Path::new(LIBRARY_NAME)
        || (path.ends_with(LIBRARY_NAME) && is_copy())
}

fn unreadable(written: &Path, path: &Path, cause: String) -> Problem {
    let name = written.to_string_lossy();
    if name.contains("://") {
        Problem::new("imports are never fetched from a network")
            .hint("download the file, and import it by its path")
    } else if suggest::meant(&name, [LIBRARY_NAME]).is_some() {
        Problem::new(cause).hint("the built-in library is imported as \"llem.ncl\", from any folder")
    } else if path.exists() {
        Problem::new(cause)
    } else {
        Problem::new(cause + &suggest::similar_file(path))
    }
}

fn imports<'ast>(ast: &'ast Ast<'ast>) -> Vec<Wanted> {
    let mut found = Vec::new();
    let mut visit = |ast: &'ast Ast<'ast>, (): &()| {
        if let Node::Import(Import::Path { path, format }) = &ast.node {
            found.push(Wanted { written: path.into(), format: *format, position: ast.pos });
        }
        TraverseControl::<(), ()>::Continue
    };
    ast.traverse_ref(&mut visit, &());
    found
}
