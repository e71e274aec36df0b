//! From the runs of one setting, under several loads, to its costs.

use super::fleet::Energy;
use super::regression::{Cost, Fit, Sample};
use super::replica::Replica;
use super::terms::{CHUNK_TOKENS, Kind, Lengths, Term, Terms, missed_steps, reading_steps};
use super::warming::Warming;
use crate::stats;

/// Less is only the pauses between a closed loop's requests.
const LEAST_IDLE_SHARE: f64 = 0.02;
/// A load has a fit of its own where the setting's errs this many times as much on it.
const CLEARLY_BETTER: f64 = 3.0;

/// One measured request.
#[derive(Clone, Copy)]
pub struct Span {
    pub sent: f64,
    pub latency: f64,
    pub lengths: Lengths,
}

/// What an engine's run says of its load.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// The mean number of requests that shared a step, and the most.
    pub batch: f64,
    most_batch: f64,
    most_in_flight: f64,
    idle_share: f64,
    /// The means of the terms, and the greatest lengths.
    mean: Terms,
    longest_context: f64,
    longest_output: f64,
}

impl Load {
    /// `streams` were in flight all the time, if that is known. `served` is the share of those in
    /// flight that did not wait for a slot.
    pub fn new(spans: &[Span], streams: Option<f64>, served: Option<f64>) -> Option<Self> {
        let mut edges: Vec<(f64, f64)> =
            spans.iter().flat_map(|it| [(it.sent, 1.0), (it.sent + it.latency, -1.0)]).collect();
        edges.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let (mut in_flight, mut most, mut busy) = (0.0, 1.0_f64, 0.0);
        for pair in edges.windows(2) {
            in_flight += pair[0].1;
            most = most.max(in_flight);
            busy += if in_flight > 0.0 { pair[1].0 - pair[0].0 } else { 0.0 };
        }
        let idle_share = 1.0 - busy / (edges.last()?.0 - edges[0].0);
        let mean_in_flight = streams.unwrap_or(spans.iter().map(|span| span.latency).sum::<f64>() / busy);
        let batch = (mean_in_flight * served.unwrap_or(1.0)).max(1.0);
        let longest = |of: fn(Lengths) -> f64| spans.iter().map(|span| of(span.lengths)).fold(0.0, f64::max);
        let terms =
            |it: &Span| it.lengths.terms() + Terms::of([(Term::Steps, reading_steps(it.lengths.input))]);
        let sum = spans.iter().fold(Terms::default(), |sum, span| sum + terms(span));
        Some(Self {
            batch,
            most_batch: if served.is_some() { batch } else { streams.unwrap_or(most) },
            most_in_flight: streams.unwrap_or(most),
            idle_share: if streams.is_none() && idle_share > LEAST_IDLE_SHARE { idle_share } else { 0.0 },
            mean: sum * (spans.len() as f64).recip(),
            longest_context: longest(|it| it.input + it.cached + it.output),
            longest_output: longest(|it| it.output),
        })
    }
}

/// One run that counts.
#[derive(Clone, Copy)]
pub struct Measured {
    pub experiment: usize,
    pub start: Option<usize>,
    pub requests: f64,
    /// The means.
    pub lengths: Lengths,
    /// None for a command.
    pub load: Option<Load>,
    /// Of the metric to split.
    pub total: Option<f64>,
    pub seconds: Option<f64>,
    pub ttft: Option<f64>,
    pub tpot: Option<f64>,
    pub longest_gap: Option<f64>,
    /// Above those of the idle device.
    pub celsius: Option<f64>,
    pub watts: Option<f64>,
}

impl Measured {
    fn terms(&self) -> Terms {
        let mut terms = self.lengths.terms() * self.requests;
        let Some(load) = self.load else { return terms };
        let without_token = load.mean[Term::Steps] + missed_steps(load.batch);
        terms[Term::Steps] = (terms[Term::Output] + self.requests * without_token) / load.batch;
        terms[Term::IdleSeconds] = load.idle_share * self.seconds.unwrap_or_default();
        // Long requests have more than their share of these.
        for (term, of) in [(Term::Context, Term::Output), (Term::Pairs, Term::Input)] {
            terms[term] = terms[of] * load.mean[term] / load.mean[of].max(1.0);
        }
        terms
    }

    /// An output token's terms and seconds. Among several streams, others' prompts would be in them.
    fn decode(&self) -> Option<(Terms, f64)> {
        let seconds = self.tpot.filter(|seconds| *seconds > 0.0)?;
        (self.load?.most_in_flight == 1.0).then(|| (self.lengths.each(Kind::Output, Some(1.0)).0, seconds))
    }
}

/// What is split.
#[derive(Clone, Copy, PartialEq)]
pub enum Total {
    /// A warm device takes more of it.
    Energy,
    /// A lone stream tells how much of it is decode.
    Time,
    Other,
}

/// The runs of an experiment stand together.
pub struct Setting(pub Vec<Measured>);

impl Setting {
    pub fn fit(&self, of: Total) -> Option<Fit> {
        let readings = self.0.iter().filter_map(|run| Some([run.celsius?, run.watts?]));
        let warming = Warming::of(&Vec::from_iter(readings)).filter(|_| of == Total::Energy);
        let sample = |run: &Measured| {
            let total = run.total.filter(|total| *total > 0.0)?;
            let degrees = run.celsius.zip(warming).map_or(0.0, |(celsius, it)| celsius - it.usual_celsius);
            let terms = run.terms() + Terms::of([(Term::Heat, total * degrees)]);
            let part = run.decode().filter(|_| of == Total::Time);
            Some(Sample { terms, total, part, experiment: run.experiment, start: run.start })
        };
        Fit::new(&self.0.iter().filter_map(sample).collect::<Vec<_>>(), warming)
    }

    /// With these totals, less their idle time at a known cost.
    fn busy(&self, total: impl Fn(&Measured) -> Option<f64>, idle_cost: f64) -> Self {
        let busy = |run: &Measured| Measured {
            total: total(run).map(|total| total - idle_cost * run.terms()[Term::IdleSeconds]),
            load: run.load.map(|load| Load { idle_share: 0.0, ..load }),
            ..*run
        };
        Self(self.0.iter().map(busy).collect())
    }

    /// The fit of these runs alone, if they follow another law than the rest of their setting.
    pub fn own_fit(&self, shared: &Fit, of: Total) -> Option<Fit> {
        let own = self.fit(of)?;
        let on_the_same = shared.held_out_error(|experiment| own.held_out.contains_key(&experiment))?;
        let tells_all = [Kind::Input, Kind::Output].into_iter().all(|kind| self.cost(&own, kind).is_some());
        (tells_all && own.held_out_error(|_| true)? * CLEARLY_BETTER < on_the_same).then_some(own)
    }

    fn sum(&self, of: impl Fn(&Measured) -> f64) -> f64 {
        self.0.iter().map(of).sum()
    }

    pub fn batch(&self) -> Option<f64> {
        stats::mean(&Vec::from_iter(self.0.iter().filter_map(|run| Some(run.load?.batch))))
    }

    /// The means over all requests.
    pub fn lengths(&self) -> Lengths {
        let mean = |of: fn(Lengths) -> f64| {
            self.sum(|run| run.requests * of(run.lengths)) / self.sum(|run| run.requests)
        };
        Lengths { input: mean(|it| it.input), cached: mean(|it| it.cached), output: mean(|it| it.output) }
    }

    /// The mean over all of a kind in these runs, each on a device that its load has warmed.
    pub fn cost(&self, fit: &Fit, kind: Kind) -> Option<Cost> {
        let (mut terms, mut count) = (Terms::default(), 0.0);
        for run in &self.0 {
            let (each, per_request) = run.lengths.each(kind, run.load.map(|load| load.batch));
            let each = run.watts.map_or(each, |watts| fit.warmed(each, watts));
            (terms, count) =
                (terms + each * (per_request * run.requests), count + per_request * run.requests);
        }
        fit.cost(&(terms * count.recip()), count / self.sum(|run| run.total.unwrap_or_default()))
    }

    /// None unless the runs are an engine's.
    pub fn replica(&self) -> Option<Replica> {
        let time = self.busy(|run| run.load.and(run.seconds), 1.0).fit(Total::Time)?;
        let (costs, loads) = (time.costs, || self.0.iter().filter_map(|run| run.load));
        let most = |of: fn(Load) -> f64| loads().map(of).fold(1.0, f64::max);
        let prefill = |lengths: Lengths| costs.dot(&Lengths { output: 0.0, ..lengths }.terms());
        let step = |run: &Measured| {
            let batch = run.load?.batch;
            Some(batch * costs.dot(&run.lengths.each(Kind::Output, Some(batch)).0))
        };
        let stalls = self.0.iter().filter_map(|run| Some(run.longest_gap? - step(run)?));
        let delays = self.0.iter().filter_map(|run| Some(run.ttft? - prefill(run.lengths) - step(run)?));
        Some(Replica {
            stall: stalls.fold(CHUNK_TOKENS * costs[Term::Input], f64::max),
            delay: delays.reduce(f64::min).unwrap_or_default().max(0.0),
            most_batch: most(|load| load.most_batch).round() as usize,
            most_in_flight: most(|load| load.most_in_flight) as usize,
            longest_context: most(|load| load.longest_context),
            longest_output: most(|load| load.longest_output),
            time,
        })
    }

    /// None without a meter, or where the idle power is unknown.
    pub fn energy(&self, idle_watts: Option<f64>) -> Option<Energy> {
        let fitted = || Some(self.fit(Total::Energy)?.costs[Term::IdleSeconds]).filter(|watts| *watts > 0.0);
        let idle_watts = idle_watts.or_else(fitted)?;
        Some(Energy { fit: self.busy(|run| run.total, idle_watts).fit(Total::Energy)?, idle_watts })
    }
}
