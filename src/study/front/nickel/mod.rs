//! Nickel, through nickel-lang-core.

mod errors;
mod imports;
mod walk;

use std::collections::HashMap;
use std::io::Write;

use nickel_lang_core::cache::CacheHub;
use nickel_lang_core::error::NullReporter;
use nickel_lang_core::eval::VmContext;
use nickel_lang_core::eval::cache::CacheImpl;
use nickel_lang_core::files::FileId;
use nickel_lang_core::position::TermPos;

use super::Evaluated;
use crate::study::problem::Problem;
use crate::study::source::{Place, Source, Sources};

/// Nickel's numbers for the user's files.
#[derive(Default)]
struct UserFiles(HashMap<FileId, Source>);

impl UserFiles {
    fn place_in(&self, file: FileId, offset: usize) -> Option<Place> {
        Some(self.0.get(&file)?.place(offset))
    }

    fn place(&self, position: TermPos) -> Option<Place> {
        let span = position.into_opt()?;
        self.place_in(span.src_id, span.start.to_usize())
    }
}

pub fn evaluate(
    main: Source,
    sources: &mut Sources,
    trace: impl Write + 'static,
) -> Result<Evaluated, Vec<Problem>> {
    let mut cache = CacheHub::new();
    let (main, user_files) = imports::register(main, sources, &mut cache)?;
    let mut context: VmContext<_, CacheImpl> = VmContext::new(cache, trace, NullReporter {});
    let study = context.prepare_eval(main);
    let files = context.import_resolver.sources.files().clone();
    let explainer = errors::Explainer { files: &files, user_files: &user_files };
    let study = study.map_err(|error| explainer.before_evaluation(error))?;
    let evaluated = walk::walk(&mut context, study, &explainer);
    // The process is about to end, and freeing the standard library takes milliseconds.
    std::mem::forget(context);
    evaluated
}
