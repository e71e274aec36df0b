//! The requests of a workload. They follow from the workload alone, so every experiment that shares
//! one gets the same.

mod prompts;
mod trace;

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use prompts::Skipped;
use prompts::{Prompt, PromptFile};
use trace::Trace;

use crate::study::{OutputLength, Workload};

const FIXED_TOKENS: u32 = 128;
const NATURAL_TOKENS: u32 = 1024;
const SYNTHETIC_REQUESTS: u64 = 100;
const LEAST_WARMUP_REQUESTS: u32 = 3;
/// Far above what an engine serves at once, and within the ports of one host.
const MOST_OPEN_LOOP_STREAMS: usize = 16_384;

static BUILT_IN: LazyLock<Vec<&str>> = LazyLock::new(|| include_str!("builtin.txt").lines().collect());
/// Common enough to be one token each in the usual vocabularies.
static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| include_str!("words.txt").split_whitespace().collect());

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub index: u64,
    /// In the prompt or trace file.
    pub line: Option<u64>,
    pub prompt: String,
    pub max_tokens: u32,
    /// Seconds after the load began. None in closed loop.
    pub due: Option<f64>,
}

/// Reads the workload's files to the end, if they exist yet, and names the first bad line.
pub fn check_files(workload: &Workload, root: &Path) -> Result<()> {
    let mut present = workload.clone();
    for file in [&mut present.prompts, &mut present.trace] {
        file.take_if(|file| !root.join(file).exists());
    }
    survey(&present, root, u64::MAX).map(drop)
}

/// What reading the files, as far as they will be used, has found.
pub struct Survey {
    prompts: Option<u64>,
    arrivals: Option<u64>,
    pub skipped: Option<Skipped>,
}

impl Survey {
    pub fn of(workload: &Workload, root: &Path) -> Result<Self> {
        survey(workload, root, workload.requests.map_or(u64::MAX, u64::from))
    }
}

fn survey(workload: &Workload, root: &Path, most: u64) -> Result<Survey> {
    fn count<T>(most: u64, mut read: impl FnMut() -> Result<Option<T>>) -> Result<u64> {
        let mut count = 0;
        while count < most && read()?.is_some() {
            count += 1;
        }
        Ok(count)
    }
    let mut survey = Survey { prompts: None, arrivals: None, skipped: None };
    if let Some(file) = &workload.prompts {
        let mut file = PromptFile::open(root, file)?;
        survey.prompts = Some(count(most, || file.read())?);
        survey.skipped = file.skipped;
    }
    if let Some(file) = &workload.trace {
        let mut trace = Trace::open(root, file)?;
        survey.arrivals = Some(count(most, || trace.read())?);
    }
    Ok(survey)
}

/// How much load to send, and how.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub open_loop: bool,
    /// The most requests under way at once.
    pub streams: usize,
    pub requests: Option<u64>,
    /// No request is sent after this.
    pub seconds: Option<f64>,
}

impl Shape {
    pub fn measured(workload: &Workload, survey: &Survey) -> Self {
        let open_loop = workload.rate.is_some() || workload.trace.is_some();
        let default_streams = if open_loop { MOST_OPEN_LOOP_STREAMS } else { 1 };
        let generated =
            if workload.input_tokens.is_some() { SYNTHETIC_REQUESTS } else { BUILT_IN.len() as u64 };
        let each_once = workload.duration_seconds.is_none().then(|| survey.prompts.unwrap_or(generated));
        Self {
            open_loop,
            streams: workload.concurrency.map_or(default_streams, |streams| streams.max(1) as usize),
            requests: survey.arrivals.or(workload.requests.map(u64::from)).or(each_once),
            seconds: workload.duration_seconds,
        }
    }

    /// A timed warm-up keeps the workload's rate; any other goes in closed loop.
    pub fn warmup(workload: &Workload) -> Option<Self> {
        let streams = workload.concurrency.unwrap_or(1).max(1);
        let open_loop = workload.rate.is_some() && workload.warmup_seconds.is_some();
        let by_default = workload.warmup_seconds.is_none().then_some(streams.max(LEAST_WARMUP_REQUESTS));
        let shape = Self {
            open_loop,
            streams: if open_loop { MOST_OPEN_LOOP_STREAMS } else { streams as usize },
            requests: workload.warmup.or(by_default).map(u64::from),
            seconds: workload.warmup_seconds,
        };
        (shape.requests != Some(0) && shape.seconds != Some(0.0)).then_some(shape)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Warmup,
    Measure,
}

pub struct Requests<'a> {
    workload: &'a Workload,
    root: &'a Path,
    shape: Shape,
    purpose: Purpose,
    prompts: Option<PromptFile>,
    trace: Option<Trace>,
    arrivals: ChaCha8Rng,
    text: ChaCha8Rng,
    next_index: u64,
    next_due: f64,
}

impl<'a> Requests<'a> {
    pub fn new(workload: &'a Workload, root: &'a Path, shape: Shape, purpose: Purpose) -> Self {
        // Separate streams, so that the rate does not change the prompts.
        let generator = |stream: u64| {
            let mut generator = ChaCha8Rng::seed_from_u64(workload.seed);
            generator.set_stream(2 * purpose as u64 + stream);
            generator
        };
        let (arrivals, text) = (generator(0), generator(1));
        Self {
            workload,
            root,
            shape,
            purpose,
            prompts: None,
            trace: None,
            arrivals,
            text,
            next_index: 0,
            next_due: 0.0,
        }
    }

    fn make(&mut self) -> Result<Request> {
        let (workload, root) = (self.workload, self.root);
        let arrival = match &workload.trace {
            Some(file) => Some(read_in_circles(&mut self.trace, || Trace::open(root, file), Trace::read)?),
            None => None,
        };
        let mut prompt =
            self.prompt(arrival.map(|arrival| arrival.input_tokens).or(workload.input_tokens))?;
        if self.purpose == Purpose::Warmup {
            // As long as a measured prompt, and different from its first word on.
            let words = prompt.text.split_whitespace().count().saturating_sub(2).max(1);
            let filler = self.synthetic(words);
            prompt.text = format!("Rehearsal{} {filler}", self.next_index);
        }
        let natural = workload.output_length == OutputLength::Natural;
        let max_tokens = match arrival {
            Some(arrival) => arrival.output_tokens.min(workload.max_tokens.unwrap_or(u32::MAX)),
            None => workload.max_tokens.unwrap_or(if natural { NATURAL_TOKENS } else { FIXED_TOKENS }),
        };
        let due =
            self.shape.open_loop.then(|| arrival.map_or_else(|| self.poisson(), |arrival| arrival.seconds));
        let line = prompt.line.or(arrival.map(|arrival| arrival.line));
        Ok(Request { index: self.next_index, line, prompt: prompt.text, max_tokens, due })
    }

    fn prompt(&mut self, tokens: Option<u32>) -> Result<Prompt> {
        let text = match (&self.workload.prompts, tokens) {
            (Some(file), _) => {
                return read_in_circles(
                    &mut self.prompts,
                    || PromptFile::open(self.root, file),
                    PromptFile::read,
                );
            }
            (None, Some(tokens)) => self.synthetic(tokens as usize),
            (None, None) => BUILT_IN[self.next_index as usize % BUILT_IN.len()].to_owned(),
        };
        Ok(Prompt { text, line: None })
    }

    fn synthetic(&mut self, words: usize) -> String {
        let picked = (0..words).map(|_| WORDS[self.text.next_u32() as usize % WORDS.len()]);
        picked.collect::<Vec<_>>().join(" ")
    }

    fn poisson(&mut self) -> f64 {
        let due = self.next_due;
        self.next_due -= (1.0 - self.arrivals.random::<f64>()).ln() / self.workload.rate.unwrap_or(1.0);
        due
    }
}

/// The next item of a file, which is opened anew whenever it has run out.
fn read_in_circles<File, Item>(
    file: &mut Option<File>,
    open: impl Fn() -> Result<File>,
    read: impl Fn(&mut File) -> Result<Option<Item>>,
) -> Result<Item> {
    // A reader refuses a file without any item, so this ends.
    loop {
        if let Some(item) = file.as_mut().map(&read).transpose()?.flatten() {
            return Ok(item);
        }
        *file = Some(open()?);
    }
}

impl Iterator for Requests<'_> {
    type Item = Result<Request>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.shape.requests.is_some_and(|requests| self.next_index >= requests) {
            return None;
        }
        let request = self.make();
        self.next_index += 1;
        let due = request.as_ref().ok().and_then(|request| request.due);
        let too_late = due.zip(self.shape.seconds).is_some_and(|(due, seconds)| due >= seconds);
        (!too_late).then_some(request)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::{Value, json};

    use super::*;

    fn requests(workload: Value, purpose: Purpose) -> Vec<Request> {
        let (workload, root) = (serde_json::from_value(workload).unwrap(), Path::new("."));
        let shape = match purpose {
            Purpose::Warmup => Shape::warmup(&workload),
            Purpose::Measure => Some(Shape::measured(&workload, &Survey::of(&workload, root).unwrap())),
        };
        shape.into_iter().flat_map(|shape| Requests::new(&workload, root, shape, purpose)).flatten().collect()
    }

    fn prompts(workload: Value, purpose: Purpose) -> Vec<String> {
        requests(workload, purpose).into_iter().map(|request| request.prompt).collect()
    }

    #[test]
    fn by_default_each_built_in_prompt_is_sent_once() {
        let prompts = prompts(json!({}), Purpose::Measure);
        assert_eq!((prompts.len(), prompts.iter().collect::<HashSet<_>>().len()), (100, 100));
    }

    #[test]
    fn synthetic_prompts_follow_from_the_seed_alone() {
        let closed = prompts(json!({"input_tokens": 6, "requests": 2}), Purpose::Measure);
        assert_eq!(closed, ["does paper will earth use before", "into saw below on far while"]);
        assert_eq!(closed, prompts(json!({"input_tokens": 6, "requests": 2, "rate": 9}), Purpose::Measure));
        assert_ne!(closed, prompts(json!({"input_tokens": 6, "requests": 2, "seed": 1}), Purpose::Measure));
    }

    #[test]
    fn warm_up_is_three_requests_or_one_per_stream() {
        let count = |workload| requests(workload, Purpose::Warmup).len();
        let workloads =
            [json!({}), json!({"concurrency": 8}), json!({"warmup": 0}), json!({"warmup_seconds": 0})];
        assert_eq!(workloads.map(count), [3, 8, 0, 0]);
    }

    #[test]
    fn warm_up_shares_no_prompt_even_when_there_are_few_to_choose_from() {
        let workload = json!({"input_tokens": 1, "requests": 2000, "warmup": 500});
        let measured: HashSet<_> = prompts(workload.clone(), Purpose::Measure).into_iter().collect();
        assert!(prompts(workload, Purpose::Warmup).iter().all(|prompt| !measured.contains(prompt)));
    }

    #[test]
    fn arrivals_are_poisson_at_the_rate() {
        let requests = requests(json!({"rate": 50, "duration_seconds": 200}), Purpose::Measure);
        let gaps: Vec<f64> =
            requests.windows(2).map(|pair| pair[1].due.unwrap() - pair[0].due.unwrap()).collect();
        assert!((9_700..10_300).contains(&requests.len()), "{}", requests.len());
        let longer_than_the_mean = gaps.iter().filter(|&&gap| gap > 0.02).count() as f64 / gaps.len() as f64;
        assert!((longer_than_the_mean - (-1.0_f64).exp()).abs() < 0.015, "{longer_than_the_mean}");
    }
}
