//! Continuous batching with a prefix cache, a step at a time. Pure: its caller keeps the time.

use std::collections::{HashSet, VecDeque};

use super::cost::Work;
use super::spec::Spec;

pub const BLOCK_TOKENS: usize = 16;

/// `owner` is whatever the caller needs to answer the request.
pub struct Job<T> {
    pub owner: T,
    pub arrived: f64,
    pub input: usize,
    pub output: usize,
    /// For each whole block of the prompt, a hash of everything up to its end.
    pub blocks: Vec<u64>,
    pub cached: usize,
    pub made: usize,
    read: usize,
    pub gets_token: bool,
}

impl<T> Job<T> {
    pub fn new(owner: T, arrived: f64, input: usize, output: usize, blocks: Vec<u64>) -> Self {
        Self { owner, arrived, input, output, blocks, cached: 0, made: 0, read: 0, gets_token: false }
    }
}

pub struct Batcher<T> {
    spec: Spec,
    /// In order of arrival, which may lie ahead.
    pub waiting: VecDeque<Job<T>>,
    pub running: Vec<Job<T>>,
    pub held_tokens: usize,
    cache: HashSet<u64>,
    cache_order: VecDeque<u64>,
}

impl<T> Batcher<T> {
    pub fn new(spec: Spec) -> Self {
        let (waiting, running, cache, cache_order) = Default::default();
        Self { spec, waiting, running, held_tokens: 0, cache, cache_order }
    }

    pub fn clear_cache(&mut self) {
        self.cache.clear();
        self.cache_order.clear();
    }

    /// When the next step begins, if the last ended at `now`. None with nothing to do.
    pub fn next_step(&self, now: f64) -> Option<f64> {
        if self.running.is_empty() { self.waiting.front().map(|job| job.arrived.max(now)) } else { Some(now) }
    }

    pub fn begin_step(&mut self, now: f64) -> Work {
        let (mut work, chunk) = (Work::default(), self.spec.chunk as usize);
        let mut at = 0;
        while at < self.running.len() || (work.prefill_tokens < chunk && self.admit(now, &mut work)) {
            let job = &mut self.running[at];
            let tokens = (job.input - job.read).min(chunk - work.prefill_tokens);
            work.prefill_tokens += tokens;
            work.attended += tokens * (job.read + tokens / 2);
            job.read += tokens;
            job.gets_token = tokens > 0 && job.read == job.input;
            at += 1;
        }
        if work.prefill_tokens == 0 || self.spec.stalls == 0.0 {
            for job in self.running.iter_mut().filter(|job| job.made > 0) {
                job.gets_token = true;
                work.decoded += 1;
                work.context_tokens += job.input + job.made;
            }
        }
        work
    }

    fn admit(&mut self, now: f64, work: &mut Work) -> bool {
        let room = (self.spec.kv_tokens as usize).saturating_sub(self.held_tokens);
        let has_place = self.running.len() < self.spec.batch as usize;
        let fits = |job: &Job<T>| job.input + job.output <= room || self.running.is_empty();
        if !self.waiting.front().is_some_and(|job| job.arrived <= now && has_place && fits(job)) {
            return false;
        }
        let mut job = self.waiting.pop_front().unwrap();
        let known = job.blocks.iter().take_while(|block| self.cache.contains(block)).count();
        // The last token is always computed.
        job.cached = BLOCK_TOKENS * known.min((job.input - 1) / BLOCK_TOKENS);
        job.read = job.cached;
        self.held_tokens += job.input + job.output;
        self.running.push(job);
        work.begun += 1;
        true
    }

    /// Hands out the step's tokens, and returns the jobs that ended. `token` is false if nobody listens.
    pub fn end_step(&mut self, mut token: impl FnMut(&mut Job<T>) -> bool) -> Vec<Job<T>> {
        let has_cache = self.spec.cache != 0.0;
        let ends = |job: &mut Job<T>| {
            if !job.gets_token {
                return false;
            }
            job.made += 1;
            if job.made == 1 && has_cache {
                self.cache_order.extend(job.blocks.iter().filter(|block| self.cache.insert(**block)));
            }
            !token(job) || job.made >= job.output
        };
        let ended: Vec<_> = self.running.extract_if(.., ends).collect();
        self.held_tokens -= ended.iter().map(|job| job.input + job.output).sum::<usize>();
        while self.cache_order.len() * BLOCK_TOKENS > self.spec.kv_tokens as usize {
            self.cache.remove(&self.cache_order.pop_front().unwrap());
        }
        ended
    }
}
