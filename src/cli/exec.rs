use std::path::PathBuf;
use std::sync::Arc;

use super::conduct::{self, Held, RunFlags};
use super::study_args::StudyArgs;
use super::{detach, output, plan, runs};
use crate::notify::Notifier;
use crate::record::Exit;
use crate::run::{self, Inbox, Ledger};
use crate::store::Role;

/// Run a study
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  llem exec study.ncl\n  llem exec --cycles 1 --no-gaps --only tool=gzip   # a quick trial"
)]
pub struct Args {
    #[command(flatten)]
    study: StudyArgs,
    /// The run's folder [default: results/NAME-TIMESTAMP]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    run::accept_signals();
    if detach::is_wanted_here(args.flags.detach) {
        return detach::hand_over();
    }
    let loaded = args.study.load()?;
    conduct::check_workloads(&loaded.study, &loaded.root)?;
    conduct::check_api_keys(&loaded.study)?;
    let dir = runs::choose_dir(args.out.as_deref(), &loaded.study)?;
    plan::warnings(&loaded.study, &loaded.root).iter().for_each(|warning| output::warn(&warning.message));
    let mut run = runs::draft(&dir, loaded, args.flags.no_gaps);
    let lanes = args.flags.lanes.devices();
    let meters = conduct::open_meters(&run, &run.study, &run.definition.root, lanes, lanes.len() > 1)?;

    let inbox = Inbox::open()?;
    let lock = runs::create(&mut run, args.out.is_none())?;
    output::note(&format!("{}, in {}", plan::title(&run.study), run.dir.display()));
    let notifier = Arc::new(Notifier::new(&run.dir, &run.study, &run.definition.root, None));
    let held =
        Ledger::new(run, Role::Whole).map(|ledger| Held { ledger, lock, inbox, notifier: notifier.clone() });
    held.and_then(|held| conduct::conduct(held, meters, &args.flags, false))
        .inspect_err(|error| notifier.tell_error(error))
}
