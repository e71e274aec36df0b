//! Makes the conversations of a load, one after another.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::arrivals::Arrivals;
use super::conversation::{self, Conversation, LaterTurns, Request};
use super::message::{ChatMessage, Role, Turn};
use super::prompts::{Prompt, PromptFile};
use super::shape::LoadShape;
use super::synthetic::Lengths;
use super::trace::{TraceFile, TraceRow};
use super::{blocks, synthetic};
use crate::study::{OutputLength, Workload};

const FIXED_TOKENS: u32 = 128;
const NATURAL_TOKENS: u32 = 1024;

pub struct Conversations<'a> {
    workload: &'a Workload,
    root: &'a Path,
    shape: LoadShape,
    seed: u64,
    /// The length of a block of the trace's `hash_ids`, if those are replayed.
    block_tokens: Option<u32>,
    prompts: Option<PromptFile<'a>>,
    trace: Option<TraceFile>,
    arrivals: Option<Arrivals>,
    text: ChaCha8Rng,
    /// The first message of the conversation before, which is often a long system message that all share.
    last_opening: Option<Rc<ChatMessage>>,
    conversations: u64,
    requests: u64,
}

impl<'a> Conversations<'a> {
    pub fn new(workload: &'a Workload, root: &'a Path, shape: LoadShape) -> Self {
        let seed = workload.seed;
        // Separate streams, so that the rate does not change the prompts.
        let generator = |stream: u64| {
            let mut generator = ChaCha8Rng::seed_from_u64(seed);
            generator.set_stream(if shape.is_filler { stream } else { 2 + stream });
            generator
        };
        let arrivals = shape.rate.map(|rate| match shape.seconds {
            _ if shape.is_steady => {
                let (count, block) = shape.arrivals(rate);
                Arrivals::steady(count, block, rate, workload.burstiness, generator(0))
            }
            Some(seconds) => Arrivals::timed(seconds, rate, workload.burstiness, generator(0)),
            None => {
                Arrivals::counted(shape.conversations.unwrap_or(0), rate, workload.burstiness, generator(0))
            }
        });
        Self {
            workload,
            root,
            shape,
            seed,
            block_tokens: None,
            prompts: None,
            trace: None,
            arrivals,
            text: generator(1),
            last_opening: None,
            conversations: 0,
            requests: 0,
        }
    }

    pub fn replaying_blocks(self, block_tokens: Option<u32>) -> Self {
        Self { block_tokens, ..self }
    }

    /// None once the load's time is up.
    fn make(&mut self) -> Result<Option<Conversation>> {
        let (workload, root, shape) = (self.workload, self.root, self.shape);
        let open_trace = |file| move || TraceFile::of(root, file, workload);
        let row = workload
            .trace
            .as_deref()
            .map(|file| read_in_circles(&mut self.trace, open_trace(file), TraceFile::read));
        let row = row.transpose()?;
        let due = match (&mut self.arrivals, &row) {
            (Some(arrivals), _) => arrivals.next(),
            (None, Some(row)) => Some(row.seconds).filter(|&due| shape.seconds.is_none_or(|end| due < end)),
            (None, None) => None,
        };
        if shape.open_loop && due.is_none() {
            return Ok(None);
        }
        let name = format!("conversation {} {}", self.conversations, shape.is_filler);
        let mut random = synthetic::named_generator(self.seed, &name);
        let open_prompts = |file| move || PromptFile::open(root, file, workload);
        let prompt = workload.prompts.as_deref();
        let prompt =
            prompt.map(|file| read_in_circles(&mut self.prompts, open_prompts(file), PromptFile::read));
        let mut prompt = prompt.transpose()?;
        let (first, later) = self.turns(prompt.as_mut(), row.as_ref(), &mut random);
        let words =
            first.iter().map(|message| message.text().split(' ').count()).sum::<usize>() / first.len().max(1);
        let available =
            if let LaterTurns::Written(turns) = &later { 1 + turns.len() as u64 } else { u64::MAX };
        let budget = shape.requests.map_or(u64::MAX, |requests| requests - self.requests);
        let natural = workload.output_length == OutputLength::Natural;
        let median_max_tokens = match &row {
            Some(row) => row.output_tokens.min(workload.max_tokens.unwrap_or(u32::MAX)),
            None => (workload.max_tokens.or(prompt.as_ref().and_then(|it| it.output_tokens)))
                .unwrap_or(if natural { NATURAL_TOKENS } else { FIXED_TOKENS }),
        };
        let request = Request {
            index: self.requests,
            conversation: self.conversations,
            turn: 1,
            line: prompt.as_ref().map(|it| it.line).or(row.as_ref().map(|row| row.line)),
            question: match (&prompt, &later) {
                (Some(prompt), _) => prompt.question,
                (None, LaterTurns::BuiltIn) => self.requests % synthetic::BUILT_IN.len() as u64,
                (None, _) => self.conversations,
            },
            images: row.and_then(|row| row.images).unwrap_or(workload.images),
            reference: prompt.and_then(|it| it.reference).map(Box::new),
            cache_salt: None,
            messages: self.opening(first),
            max_tokens: self.lengths().output(
                &mut random,
                self.requests,
                median_max_tokens,
                workload.output_spread,
            ),
        };
        let turns = available.min(budget).min(shape.turns.into());
        (self.conversations, self.requests) = (self.conversations + 1, self.requests + turns);
        Ok(Some(Conversation {
            request,
            due: due.filter(|_| shape.open_loop),
            joins_with: None,
            turns: turns as u32,
            later,
            random,
            median_max_tokens,
            lengths: self.lengths(),
            words: words as u32,
            is_filler: shape.is_filler,
        }))
    }

    fn lengths(&self) -> Lengths {
        let seed = if self.shape.is_filler { !self.seed } else { self.seed };
        Lengths { seed, are_even: self.shape.is_steady, are_shuffled: self.shape.open_loop }
    }

    /// The first turn, and the others.
    fn turns(
        &mut self,
        prompt: Option<&mut Prompt>,
        row: Option<&TraceRow>,
        random: &mut ChaCha8Rng,
    ) -> (Turn, LaterTurns) {
        let workload = self.workload;
        if let Some(prompt) = prompt {
            let mut turns = std::mem::take(&mut prompt.turns).into_iter();
            return (turns.next().unwrap_or_default(), LaterTurns::Written(turns));
        }
        let batch = u64::from(workload.batch.unwrap_or(1));
        let texts = self.requests * batch..(self.requests + 1) * batch;
        let Some(median) = row.map(|row| row.input_tokens).or(workload.input_tokens) else {
            return (texts.map(conversation::built_in).collect(), LaterTurns::BuiltIn);
        };
        let text = |number| match row.filter(|row| !row.hash_ids.is_empty()).zip(self.block_tokens) {
            Some((row, block)) => {
                blocks::text(self.seed, &row.hash_ids, block, row.input_tokens, self.requests)
            }
            None => {
                let words = self.lengths().input(random, number, median, workload.input_spread);
                synthetic::text(&mut self.text, words)
            }
        };
        (texts.map(text).map(ChatMessage::user).collect(), LaterTurns::Synthetic(median))
    }

    /// The first turn, after the workload's system message and its group's prefix.
    fn opening(&mut self, mut turn: Turn) -> Vec<Rc<ChatMessage>> {
        let workload = self.workload;
        // In an endless load, what all requests share is in the cache already.
        if self.shape.is_steady {
            self.rehearse(turn.iter_mut().filter(|message| message.role != Role::System));
        }
        match (&workload.system, turn.first_mut()) {
            // Chat templates take only one system message.
            (Some(system), Some(first)) if first.role == Role::System => first.begin_with(system),
            (Some(system), _) => turn.insert(0, ChatMessage::new(Role::System, system.as_str())),
            (None, _) => {}
        }
        if let Some(first) = turn.first_mut().filter(|_| workload.shared_prefix_tokens > 0) {
            let group = self.conversations % u64::from(workload.prefix_groups.unwrap_or(1).max(1));
            let mut random = synthetic::named_generator(self.seed, &format!("prefix {group}"));
            first.begin_with(&synthetic::text(&mut random, workload.shared_prefix_tokens));
        }
        if !self.shape.is_steady {
            self.rehearse(turn.iter_mut());
        }
        let mut messages: Vec<Rc<ChatMessage>> = turn.into_iter().map(Rc::new).collect();
        match (messages.first_mut(), &self.last_opening) {
            (Some(first), Some(last)) if first == last => *first = Rc::clone(last),
            (first, _) => self.last_opening = first.cloned(),
        }
        messages
    }

    fn rehearse<'m>(&mut self, messages: impl Iterator<Item = &'m mut ChatMessage>) {
        for message in messages.filter(|_| self.shape.is_filler) {
            conversation::rehearse(
                message,
                &format!("Rehearsal{}", self.requests),
                &mut self.text,
                self.workload,
            );
        }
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

impl Iterator for Conversations<'_> {
    type Item = Result<Conversation>;

    fn next(&mut self) -> Option<Self::Item> {
        let has_budget = self.shape.requests.is_none_or(|requests| self.requests < requests);
        has_budget.then(|| self.make().transpose())?
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::{Value, json};

    use super::super::FileScan;
    use super::*;

    /// Each conversation's requests in turn, with `ok` for every answer.
    fn requests_of(workload: Value, is_warmup: bool) -> Vec<Request> {
        let (workload, root) = (serde_json::from_value(workload).unwrap(), Path::new("."));
        let measured = LoadShape::measured(&workload, &FileScan::of(&workload, root).unwrap());
        let shape = if is_warmup { LoadShape::warmup(&workload) } else { Some(measured) };
        let mut requests = Vec::new();
        for conversation in shape.into_iter().flat_map(|shape| Conversations::new(&workload, root, shape)) {
            let mut conversation = conversation.unwrap();
            requests.push(conversation.request.clone());
            while conversation.turns_left() > 0 {
                conversation.go_on("ok".into(), &workload);
                requests.push(conversation.request.clone());
            }
        }
        requests
    }

    fn prompts(workload: Value) -> Vec<String> {
        requests_of(workload, false).iter().map(Request::prompt).collect()
    }

    #[test]
    fn by_default_each_built_in_prompt_is_sent_once() {
        for workload in [json!({}), json!({"turns": 3})] {
            let prompts = prompts(workload);
            assert_eq!((prompts.len(), prompts.iter().collect::<HashSet<_>>().len()), (100, 100));
        }
    }

    #[test]
    fn synthetic_prompts_follow_from_the_seed_alone() {
        let closed = prompts(json!({"input_tokens": 6, "requests": 2}));
        assert_eq!(closed, ["does paper will earth use before", "into saw below on far while"]);
        assert_eq!(closed, prompts(json!({"input_tokens": 6, "requests": 2, "rate": 9})));
        assert_ne!(closed, prompts(json!({"input_tokens": 6, "requests": 2, "seed": 1})));
    }

    #[test]
    fn a_hundred_lengths_of_a_steady_load_have_the_mean_of_all() {
        for seed in 0..20 {
            let workload =
                json!({"max_tokens": 1000, "output_spread": 0.5, "window": "steady", "seed": seed});
            let total: u32 = requests_of(workload, false).iter().map(|request| request.max_tokens).sum();
            assert!((f64::from(total) / 100_000.0 / 0.125_f64.exp() - 1.0).abs() < 0.04, "{total}");
        }
    }

    #[test]
    fn warm_up_is_three_requests_or_one_per_stream() {
        let count = |workload| requests_of(workload, true).iter().filter(|request| request.turn == 1).count();
        let workloads = [
            json!({}),
            json!({"concurrency": 8, "turns": 4}),
            json!({"warmup": 0}),
            json!({"warmup_seconds": 0}),
        ];
        assert_eq!(workloads.map(count), [3, 8, 0, 0]);
    }

    #[test]
    fn warm_up_shares_no_prompt_even_when_there_are_few_to_choose_from() {
        let workload = json!({"input_tokens": 1, "requests": 2000, "warmup": 500});
        let measured: HashSet<_> = prompts(workload.clone()).into_iter().collect();
        assert!(requests_of(workload, true).iter().all(|request| !measured.contains(&request.prompt())));
    }

    #[test]
    fn lengths_are_log_normal_around_their_medians() {
        let workload = json!({"input_tokens": 50, "input_spread": 0.5, "max_tokens": 200, "output_spread": 1, "requests": 2000, "turns": 2});
        let requests = requests_of(workload, false);
        let inputs: Vec<f64> = requests.iter().map(|it| it.prompt().split(' ').count() as f64).collect();
        let outputs: Vec<f64> = requests.iter().map(|it| it.max_tokens.into()).collect();
        for (mut lengths, median, sigma) in [(inputs, 50.0, 0.5_f64), (outputs, 200.0, 1.0)] {
            lengths.sort_by(f64::total_cmp);
            let found = [lengths[1000] / median, lengths[1683] / median / sigma.exp()];
            assert!(found.iter().all(|ratio| (ratio - 1.0).abs() < 0.1), "{found:?}");
        }
    }
}
