//! The scope: which parts add up to `energy_joules`, and whose temperature counts. Pure.

use super::device::{Device, Part};
use super::method::{Sample, sum_over};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub parts: Vec<Part>,
}

impl Scope {
    pub fn parse(names: &[String]) -> anyhow::Result<Self> {
        let mut parts = Vec::new();
        for name in names {
            let Some(part) = Part::parse(name) else {
                anyhow::bail!("the energy scope holds {name:?}; expected gpu, cpu, dram or meter.NAME");
            };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        Ok(Self { parts })
    }

    /// The GPUs, else all exporters, else the CPU and DRAM, else a lone outside meter.
    pub fn by_default(found: &[Part], exporters: &[Part]) -> Self {
        let among =
            |parts: &[Part]| parts.iter().filter(|part| found.contains(part)).cloned().collect::<Vec<_>>();
        let lone = if found.len() == 1 { found.to_vec() } else { Vec::new() };
        let choices = [among(&[Part::Gpu]), among(exporters), among(&[Part::Cpu, Part::Dram]), lone];
        Self { parts: choices.into_iter().find(|parts| !parts.is_empty()).unwrap_or_default() }
    }

    pub fn names(&self) -> Vec<String> {
        self.parts.iter().map(Part::name).collect()
    }

    pub fn holds(&self, device: &Device) -> bool {
        device.part.as_ref().is_some_and(|part| self.parts.contains(part))
    }

    /// A CPU's temperature jumps with every background task, so beside a GPU it counts only where the
    /// CPU's energy does.
    pub fn counts_heat_of(&self, device: &Device) -> bool {
        device.is_gpu() || self.parts.contains(&Part::Cpu) || !self.parts.contains(&Part::Gpu)
    }

    pub fn watts<'a>(
        &self,
        samples: impl Iterator<Item = (&'a Device, Option<Sample>)> + Clone,
    ) -> Option<f64> {
        sum_over(
            &self.parts,
            samples.map(|(device, sample)| (device, sample.and_then(|sample| sample.shown_watts))),
        )
    }

    /// Of the hottest device.
    pub fn celsius<'a>(&self, samples: impl Iterator<Item = (&'a Device, Option<Sample>)>) -> Option<f64> {
        let counted = samples.filter(|(device, _)| self.counts_heat_of(device));
        counted.filter_map(|(_, sample)| sample?.state.celsius).reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_the_gpu_else_the_cpu_else_a_lone_meter() {
        let exporters = ["x", "y"].map(|name| Part::Outside(name.into()));
        let default = |found: &[&str]| {
            Scope::by_default(
                &found.iter().filter_map(|name| Part::parse(name)).collect::<Vec<_>>(),
                &exporters,
            )
            .names()
        };
        assert_eq!(default(&["gpu", "cpu", "dram", "meter.a"]), ["gpu"]);
        assert_eq!(default(&["cpu", "dram", "meter.a"]), ["cpu", "dram"]);
        assert_eq!(default(&["cpu", "meter.a", "meter.x", "meter.y"]), ["meter.x", "meter.y"]);
        assert_eq!(default(&["cpu"]), ["cpu"]);
        assert_eq!(default(&["meter.a"]), ["meter.a"]);
        assert_eq!(default(&["meter.a", "meter.b"]), [""; 0]);
    }
}
