//! The GPUs of another host, through the metrics page of its DCGM exporter.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use prometheus_parse::{Scrape, Value};

use crate::meter::device::Part;
use crate::meter::sensor::{DeviceState, ExporterStatus, Fault, Reading, Sensor, Wanted};
use crate::record::text;
use crate::sys;

const MILLIJOULES: &str = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION";
const WATTS: &str = "DCGM_FI_DEV_POWER_USAGE";
const CELSIUS: &str = "DCGM_FI_DEV_GPU_TEMP";
const TIMEOUT: Duration = Duration::from_secs(2);
const MOST_PAGE_BYTES: usize = 16 << 20;

/// Each metric's values, by GPU.
#[derive(Default)]
struct Page(BTreeMap<String, BTreeMap<String, f64>>);

impl Page {
    /// The page's own timestamps are not used, as its host's clock may be anywhere.
    fn parse(text: &str) -> anyhow::Result<Self> {
        let is_wanted = |line: &&str| [MILLIJOULES, WATTS, CELSIUS].iter().any(|name| line.starts_with(name));
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(is_wanted);
        let mut page = Self::default();
        for sample in Scrape::parse(lines.map(|line| Ok(line.to_owned())))?.samples {
            let label =
                |name: &str| sample.labels.iter().find(|(known, _)| known.trim().eq_ignore_ascii_case(name));
            let gpu = label("uuid").or_else(|| label("gpu")).map(|(_, gpu)| gpu.clone()).unwrap_or_default();
            // Each MIG slice and each pod repeats its GPU's value, which must count once.
            if let Value::Untyped(value @ 0.0..=f64::MAX) = sample.value {
                page.0.entry(sample.metric).or_default().insert(gpu, value);
            }
        }
        Ok(page)
    }

    /// The GPUs whose UUIDs begin with these words, or all if there are none.
    fn choose(&self, words: &[String]) -> anyhow::Result<Vec<String>> {
        let mut all: Vec<_> = [MILLIJOULES, WATTS]
            .iter()
            .filter_map(|name| self.0.get(*name))
            .flat_map(BTreeMap::keys)
            .cloned()
            .collect();
        all.sort();
        all.dedup();
        ensure!(!all.is_empty(), "its page holds neither {MILLIJOULES} nor {WATTS}");
        if words.is_empty() {
            return Ok(all);
        }
        let mut chosen = Vec::new();
        for word in words {
            let begins = |gpu: &&String| gpu.to_lowercase().starts_with(&word.to_lowercase());
            let exact = all.iter().find(|gpu| *gpu == word);
            match (exact, all.iter().filter(begins).collect::<Vec<_>>().as_slice()) {
                (Some(gpu), _) | (None, &[gpu]) => chosen.push(gpu.clone()),
                _ => bail!(
                    "`gpus` names {word:?}, which is not one GPU of its page; that has {}",
                    all.join(", ")
                ),
            }
        }
        chosen.sort();
        chosen.dedup();
        Ok(chosen)
    }

    /// None unless every GPU has the metric: a sum over some would mislead.
    fn values(&self, metric: &str, gpus: &[String]) -> Option<Vec<f64>> {
        gpus.iter().map(|gpu| self.0.get(metric)?.get(gpu).copied()).collect()
    }
}

/// Adds up the GPUs' counters into one.
#[derive(Default)]
struct CounterSum {
    /// Each GPU's millijoules at the sum's last step.
    last: Vec<f64>,
    joules: f64,
}

impl CounterSum {
    /// It steps only once every GPU has, so that one counter that stands still or falls is not hidden.
    fn add(&mut self, now: Vec<f64>) -> Result<f64, Fault> {
        let rises: Vec<_> = now.iter().zip(&self.last).map(|(now, last)| now - last).collect();
        if rises.iter().any(|&rise| rise < 0.0) {
            self.last = now;
            return Err(Fault::Reset);
        }
        if !rises.contains(&0.0) {
            (self.last, self.joules) = (now, self.joules + rises.iter().sum::<f64>() / 1e3);
        }
        Ok(self.joules)
    }
}

pub struct Exporter {
    url: String,
    asked_gpus: Vec<String>,
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    counter: CounterSum,
    status: ExporterStatus,
}

impl Exporter {
    pub fn new(url: &str, gpus: &[String]) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // A proxy's delay or cache would blur the moment of each reading.
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_built_in_root_certs(url.to_lowercase().starts_with("https"))
            .timeout(TIMEOUT)
            .build()?;
        let (counter, status) = Default::default();
        Ok(Self { url: url.to_owned(), asked_gpus: gpus.to_vec(), runtime, client, counter, status })
    }

    /// The page, and our time half-way between the request and the start of the answer.
    async fn fetch(&self) -> anyhow::Result<(Page, f64)> {
        let asked = sys::monotonic();
        let mut response = self.client.get(&self.url).send().await?;
        let at = (asked + sys::monotonic()) / 2.0;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend_from_slice(&chunk);
            ensure!(bytes.len() <= MOST_PAGE_BYTES, "its page is over {} MiB", MOST_PAGE_BYTES >> 20);
        }
        Ok((Page::parse(&String::from_utf8_lossy(&bytes))?, at))
    }

    fn try_read(&mut self, wanted: Wanted) -> anyhow::Result<Reading> {
        let (page, at) = self.runtime.block_on(self.fetch())?;
        if self.status.gpus.is_empty() {
            self.status.gpus = page.choose(&self.asked_gpus)?;
        }
        let values = |metric| page.values(metric, &self.status.gpus);
        let celsius = values(CELSIUS).and_then(|each| each.into_iter().reduce(f64::max));
        let state =
            Some(DeviceState { answered_at: at, celsius, ..DeviceState::default() }).filter(|_| wanted.state);
        let mut reading = Reading { state, ..Reading::empty(at) };
        let lacks = |metric| format!("its page lacks {metric} for one of {}", self.status.gpus.join(", "));
        // Only a counter shows how old a page is, so power is not used beside one.
        match values(MILLIJOULES).filter(|_| wanted.counter) {
            Some(millijoules) => reading.joules = self.counter.add(millijoules),
            None if !self.counter.last.is_empty() => bail!(lacks(MILLIJOULES)),
            None => {
                let each = values(WATTS).with_context(|| lacks(WATTS))?;
                let is_possible = each.iter().all(|&watts| watts < Part::Gpu.impossible_watts());
                reading.watts = if is_possible { Ok(each.iter().sum()) } else { Err(Fault::Nonsense) };
            }
        }
        Ok(reading)
    }
}

impl Sensor for Exporter {
    fn read(&mut self, wanted: Wanted) -> Reading {
        self.try_read(wanted).unwrap_or_else(|error| {
            let cause = format!("{}: {}", self.url, error.root_cause());
            self.status.last_error = Some(text::printable(&cause).into_owned());
            Reading {
                joules: Err(Fault::Failed),
                watts: Err(Fault::Failed),
                ..Reading::empty(sys::monotonic())
            }
        })
    }

    fn exporter_status(&self) -> Option<ExporterStatus> {
        Some(self.status.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_counts_once_however_many_slices_repeat_it() {
        let page = format!(
            "\u{feff}{WATTS}{{UUID=\"GPU-a1\",GPU_I_ID=\"1\"}} 70.5 1700000000000\r\n\r\n\
             {WATTS}{{UUID=\"GPU-a1\",GPU_I_ID=\"2\"}} 70.5\r\n# TYPE {WATTS} gauge\r\n\
             {WATTS}{{gpu=\"1\", UUID=\"GPU-b2\",modelName=\"A, B\"}} 1e2\r\n{WATTS}_INSTANT{{UUID=\"GPU-c\"}} 9\r\n"
        );
        let page = Page::parse(&page).unwrap();
        assert_eq!(page.values(WATTS, &page.choose(&[]).unwrap()), Some(vec![70.5, 100.0]));
        assert_eq!(page.choose(&["gpu-B".into()]).unwrap(), ["GPU-b2"]);
        assert!(page.choose(&["GPU-".into()]).is_err());
    }

    #[test]
    fn one_counter_that_stands_still_or_falls_shows_in_the_sum() {
        let mut sum = CounterSum::default();
        let readings = [[5e3, 7e3], [6e3, 7e3], [7e3, 9e3], [99e3, 0.0], [100e3, 1e3]];
        let sums = readings.map(|millijoules| sum.add(millijoules.to_vec()));
        assert_eq!(sums, [Ok(0.0), Ok(0.0), Ok(4.0), Err(Fault::Reset), Ok(6.0)]);
    }
}
