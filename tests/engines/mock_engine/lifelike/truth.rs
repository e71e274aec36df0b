//! The engine's true figures, from the same batcher and costs in virtual time, without luck or drift.

use std::fs;

use super::batcher::{BLOCK_TOKENS, Batcher, Job};
use super::chance::Chance;
use super::cost::{self, IDLE_WATTS, Machine, Work};
use super::spec::Spec;

/// From the end of an answer to the stream's next request.
const CLIENT_SECONDS: f64 = 0.0005;

struct Answer {
    input: usize,
    cached: usize,
    output: usize,
    ttft: f64,
    latency: f64,
}

impl Answer {
    fn tpot(&self) -> Option<f64> {
        (self.output > 1).then(|| (self.latency - self.ttft) / (self.output - 1) as f64)
    }
}

#[derive(Default)]
struct Tally {
    seconds: f64,
    joules: f64,
    tokens: f64,
    prefill_tokens: f64,
    /// Of prefill and of decode.
    phase_joules: [f64; 2],
    /// Each token counts as its share of its request, so that no edge of the window matters.
    requests: f64,
    answers: Vec<Answer>,
}

struct Simulation {
    spec: Spec,
    /// A job's owner is the time of its first token.
    batcher: Batcher<f64>,
    machine: Machine,
    chance: Chance,
    now: f64,
    tally: Tally,
}

impl Simulation {
    fn new(spec: &Spec) -> Self {
        let (batcher, machine, chance) = (Batcher::new(*spec), Machine::cold(spec), Chance::new("steps"));
        Self { spec: *spec, batcher, machine, chance, now: 0.0, tally: Tally::default() }
    }

    fn send(&mut self, at: f64, input: f64, output: f64) {
        let input = (input * self.spec.tokens_per_word).round().clamp(1.0, self.spec.context) as usize;
        let blocks = (0..(self.spec.shared_tokens as usize).min(input) / BLOCK_TOKENS).map(|at| at as u64);
        let stop =
            super::natural_length(&self.spec, &mut self.chance).filter(|_| self.spec.fixes_length == 0.0);
        let output = (output.round().max(1.0) as usize).min(stop.unwrap_or(usize::MAX));
        self.batcher.waiting.push_back(Job::new(0.0, at, input, output, blocks.collect()));
    }

    fn pass(&mut self, seconds: f64, watts: f64) {
        self.now += seconds;
        self.tally.seconds += seconds;
        self.tally.joules += seconds * watts;
        let warm = cost::warm_celsius(watts);
        self.machine.celsius =
            warm + (self.machine.celsius - warm) * (-seconds / self.spec.heat_seconds).exp();
    }

    /// How many requests ended. None with nothing to do.
    fn step(&mut self) -> Option<usize> {
        let begins = self.batcher.next_step(self.now)?;
        if begins > self.now {
            self.pass(begins - self.now, IDLE_WATTS);
        }
        let work = self.batcher.begin_step(begins);
        let (seconds, watts) = cost::of(&self.spec, &self.machine, &work);
        if self.spec.costs != 0.0 {
            let joules = split(&self.spec, &self.machine, &work, &self.batcher);
            self.tally.phase_joules = [0, 1].map(|at| self.tally.phase_joules[at] + joules[at]);
            self.tally.prefill_tokens += work.prefill_tokens as f64;
        }
        let seconds = seconds * self.chance.factor(self.spec.jitter);
        self.pass(seconds, watts.min(self.machine.limit_watts));
        let (now, tally) = (self.now, &mut self.tally);
        let ended = self.batcher.end_step(|job| {
            job.owner = if job.made == 1 { now } else { job.owner };
            tally.tokens += 1.0;
            tally.requests += 1.0 / job.output as f64;
            true
        });
        tally.answers.extend(ended.iter().map(|job| Answer {
            input: job.input,
            cached: job.cached,
            output: job.output,
            ttft: job.owner - job.arrived,
            latency: now - job.arrived,
        }));
        Some(ended.len())
    }
}

/// A load that goes on for ever, on a GPU that has reached its temperature.
fn endless(spec: &Spec) -> Tally {
    let (mut simulation, mut chance) = (Simulation::new(spec), Chance::new(spec.seed as u64));
    let is_even = spec.rate + spec.input_spread + spec.output_spread + spec.stop == 0.0;
    let usual = if is_even { 12.0 * spec.concurrency.max(4.0) } else { 4000.0 };
    let requests = if spec.requests > 0.0 { spec.requests } else { usual } as usize;
    let (streams, mut arrival) = (spec.concurrency as usize, 0.0);
    let mut earlier_turns = (0..spec.turns as u32).map(f64::from).cycle();
    let mut send = |simulation: &mut Simulation, chance: &mut Chance, at: f64, share: f64| {
        let history = earlier_turns.next().unwrap() * (spec.input_tokens + spec.max_tokens);
        let input = history + spec.input_tokens * chance.factor(spec.input_spread);
        simulation.send(at, input, share * spec.max_tokens * chance.factor(spec.output_spread));
    };
    for stream in (1..=streams).filter(|_| spec.rate == 0.0) {
        let share = if spec.waves == 0.0 { stream as f64 / spec.concurrency } else { 1.0 };
        send(&mut simulation, &mut chance, 0.0, share);
    }
    // The first two rounds are warm-up.
    for wanted in [requests / 8, requests / 8, requests] {
        simulation.tally = Tally::default();
        while simulation.tally.answers.len() < wanted.max(streams) {
            while spec.rate > 0.0 && arrival <= simulation.now {
                arrival -= chance.uniform().ln() / spec.rate;
                send(&mut simulation, &mut chance, arrival, 1.0);
            }
            for _ in (0..simulation.step().unwrap()).filter(|_| spec.rate == 0.0) {
                let at = simulation.now + CLIENT_SECONDS;
                send(&mut simulation, &mut chance, at, 1.0);
            }
            simulation.machine.celsius =
                cost::warm_celsius(simulation.tally.joules / simulation.tally.seconds);
        }
    }
    simulation.tally
}

/// Every replica is on from the first arrival to the last answer.
fn replay(spec: &Spec, rows: &[Vec<f64>]) -> Tally {
    let mut replicas: Vec<_> = (0..spec.replicas as usize).map(|_| Simulation::new(spec)).collect();
    for (turn, row) in rows.iter().enumerate() {
        let replica = row.get(3).map_or(turn, |replica| *replica as usize) % replicas.len();
        replicas[replica].send((row[0] - rows[0][0]) / spec.trace_scale, row[1], row[2]);
    }
    let mut total = Tally::default();
    for replica in &mut replicas {
        while replica.step().is_some() {}
        total.seconds = total.seconds.max(replica.now);
    }
    for Simulation { tally, .. } in replicas {
        total.joules += tally.joules + IDLE_WATTS * (total.seconds - tally.seconds);
        total.tokens += tally.tokens;
        total.requests += tally.requests;
        total.answers.extend(tally.answers);
    }
    total
}

/// Under llem's names.
fn figures(spec: &Spec, tally: &Tally) -> Vec<(String, f64)> {
    let answers = &tally.answers;
    let mean =
        |of: &dyn Fn(&Answer) -> usize| answers.iter().map(of).sum::<usize>() as f64 / answers.len() as f64;
    let meets = |answer: &Answer| {
        let is_fluent = answer.tpot().is_none_or(|tpot| tpot <= spec.tpot_seconds);
        usize::from(is_fluent && answer.ttft <= spec.ttft_seconds && answer.latency <= spec.latency_seconds)
    };
    let totals = [
        ("window_seconds", tally.seconds),
        ("energy_joules", tally.joules),
        ("mean_watts", tally.joules / tally.seconds),
        ("joules_per_output_token", tally.joules / tally.tokens),
        ("joules_per_request", tally.joules / tally.requests),
        ("output_tokens_per_second", tally.tokens / tally.seconds),
        ("requests_per_second", tally.requests / tally.seconds),
        ("input_tokens_per_request", mean(&|answer| answer.input)),
        ("cached_tokens_per_request", mean(&|answer| answer.cached)),
        ("output_tokens_per_request", mean(&|answer| answer.output)),
        ("slo_attainment", mean(&meets)),
    ];
    let mut figures: Vec<_> = totals.map(|(name, value)| (name.to_owned(), value)).into();
    if tally.prefill_tokens > 0.0 {
        figures.push(("per_input_token_joules".into(), tally.phase_joules[0] / tally.prefill_tokens));
        figures.push(("per_output_token_joules".into(), tally.phase_joules[1] / tally.tokens));
    }
    let times: [(&str, Vec<f64>); 3] = [
        ("ttft", answers.iter().map(|answer| answer.ttft).collect()),
        ("tpot", answers.iter().filter_map(Answer::tpot).collect()),
        ("latency", answers.iter().map(|answer| answer.latency).collect()),
    ];
    for (name, mut times) in times.into_iter().filter(|(_, times)| !times.is_empty()) {
        times.sort_by(f64::total_cmp);
        figures.push((format!("{name}_mean_seconds"), times.iter().sum::<f64>() / times.len() as f64));
        for percent in [50, 90, 95, 99] {
            figures.push((format!("{name}_p{percent}_seconds"), times[times.len() * percent / 100]));
        }
    }
    figures
}

/// A step's joules of prefill and of decode. All requests in flight share the reading of the weights. What it takes
/// to begin a request, and its share while it waits for that, are in neither.
fn split(spec: &Spec, machine: &Machine, work: &Work, batcher: &Batcher<f64>) -> [f64; 2] {
    let joules = |work: &Work| {
        let (seconds, watts) = cost::of(spec, machine, work);
        seconds * watts
    };
    let (weights, running) = (joules(&Work::default()), &batcher.running);
    let share = |gets_token: bool| {
        let count = running.iter().filter(|job| job.gets_token == gets_token).count();
        weights * count as f64 / (running.len() + batcher.waiting.len()) as f64
    };
    let no_prefill = Work { prefill_tokens: 0, attended: 0, ..*work };
    let decode = joules(&Work { begun: 0, ..no_prefill }) - weights;
    [joules(work) - joules(&no_prefill) + share(false), decode + share(true)]
}

/// Rows of `seconds,input,output[,replica]`. Other lines, such as a header, are passed over.
fn read_trace(path: &str) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').map(|cell| cell.trim().parse().ok()).collect();
    fs::read_to_string(path).unwrap().lines().filter_map(row).collect()
}

/// Prints a line of JSON for each combination of the words `KEY=NUMBER,NUMBER…`.
pub fn print(spec: Spec, words: &[String]) {
    let (mut points, mut trace) = (vec![(spec, Vec::new())], None);
    for word in words.iter().flat_map(|words| words.split_whitespace()) {
        let (key, values) = word.split_once('=').unwrap_or_else(|| panic!("{word} is not KEY=NUMBER"));
        if key == "trace" {
            trace = Some(read_trace(values));
            continue;
        }
        let choose = |(spec, params): (Spec, Vec<String>)| {
            values.split(',').map(move |value| {
                let mut spec = spec;
                spec.set(key, value);
                (spec, [params.clone(), vec![format!(r#""{key}":{value}"#)]].concat())
            })
        };
        points = points.into_iter().flat_map(choose).collect();
    }
    for (spec, params) in points {
        let tally = trace.as_ref().map_or_else(|| endless(&spec), |rows| replay(&spec, rows));
        let figures = figures(&spec, &tally).into_iter();
        let fields: String = figures.map(|(name, value)| format!(r#","{name}":{value}"#)).collect();
        println!(r#"{{"params":{{{}}}{fields}}}"#, params.join(","));
    }
}
