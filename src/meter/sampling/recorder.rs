//! Moves samples from the feeds to the disk, on a thread of its own so that a slow disk delays no reading.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::feed::{Feed, KEPT_SAMPLES};
use super::series::Series;
use super::spool::Spool;
use crate::meter::method::{self, AttemptTimes, Conditions, Integrator, Measured};
use crate::meter::scope::Scope;
use crate::sys;

const LONGEST_PAUSE_SECONDS: f64 = 2.0;

/// Dropping it ends the recording.
pub struct Recorder {
    running: Option<(mpsc::Sender<()>, JoinHandle<Recorded>)>,
}

pub struct Recorded {
    /// One for each feed.
    spools: Vec<Spool>,
    /// Why `series.csv` is not whole.
    pub series_error: Option<io::Error>,
}

impl Recorder {
    pub fn start(
        feeds: &[Arc<Feed>],
        dir: &Path,
        scope: &Arc<Scope>,
        origin: f64,
        interval: f64,
    ) -> io::Result<Self> {
        let interval = interval.max(0.001);
        let mut sources: Vec<_> =
            feeds.iter().map(|feed| (Arc::clone(feed), feed.history_start(origin))).collect();
        let mut spools: Vec<_> =
            (0..feeds.len()).map(|index| Spool::new(dir.join(format!(".samples-{index}")))).collect();
        let mut series = Series::create(dir, feeds, Arc::clone(scope), origin, interval);
        feeds.iter().for_each(|feed| feed.ask_for_full_reading());
        let pause = (method::cadence(interval) * KEPT_SAMPLES as f64 / 8.0).min(LONGEST_PAUSE_SECONDS);
        let pause = Duration::try_from_secs_f64(pause).unwrap_or_default();
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("recorder".into()).spawn(move || {
            loop {
                let goes_on = stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
                let now = sys::monotonic();
                for (index, ((feed, next), spool)) in sources.iter_mut().zip(&mut spools).enumerate() {
                    let samples = feed.read_from(next);
                    samples.iter().for_each(|sample| spool.push(sample));
                    series.iter_mut().for_each(|series| series.add(index, &samples));
                }
                series = series.and_then(|mut series| series.write_until(now).map(|()| series));
                if !goes_on {
                    return Recorded { spools, series_error: series.err() };
                }
            }
        })?;
        Ok(Self { running: Some((stop, thread)) })
    }

    pub fn stop(&mut self) -> io::Result<Recorded> {
        let recorded = self.running.take().and_then(|(stop, thread)| {
            drop(stop);
            thread.join().ok()
        });
        recorded.ok_or_else(|| io::Error::other("the recorder ended early"))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // Nobody asked for these samples, and a panic on the thread has been reported by its hook.
        let _ = self.stop();
    }
}

impl Recorded {
    /// `feeds` are those that were recorded, and `edges` all the moments, in order, at which a window
    /// will begin or end.
    pub fn measure<'a>(
        self,
        feeds: &'a [Arc<Feed>],
        edges: &'a [f64],
        times: AttemptTimes,
    ) -> io::Result<Vec<Measured<'a>>> {
        let measure = |(spool, feed): (Spool, &'a Arc<Feed>)| {
            let longest_gap = feed.longest_gap();
            let (mut integrator, mut conditions) =
                (Integrator::new(&feed.device, edges, longest_gap), Conditions::default());
            spool.replay(|sample| {
                integrator.push(sample);
                conditions.push(sample, times, longest_gap);
            })?;
            conditions.assign(times);
            Ok(integrator.finish(conditions, feed.refresh_seconds()))
        };
        self.spools.into_iter().zip(feeds).map(measure).collect()
    }
}
