//! Coverage, false alarms and power where runs share the starts of an engine, by seeded simulation.

use super::noise::Noise;
use super::simulations::{BOTH, clearly_worse};
use super::{Confidence, Contrast, Model, Observation, Summary, place_effect, trend, trend_within_starts};

const TRIALS: usize = 600;

/// Three cycles with a start for each server in each. Starts differ by 3%, and runs by 1%.
#[derive(Clone, Copy)]
struct Design {
    /// How many workloads each server has.
    servers: &'static [usize],
    devices: usize,
    /// Every so many runs, one is lost.
    loses_every: usize,
}

const fn design(servers: &'static [usize]) -> Design {
    Design { servers, devices: 1, loses_every: usize::MAX }
}

const DESIGNS: [Design; 7] = [
    design(&[2, 2]),
    design(&[12, 12]),
    design(&[4; 5]),
    design(&[12, 2]),
    design(&[12, 1, 1, 1, 1]),
    Design { devices: 2, ..design(&[4; 4]) },
    Design { loses_every: 11, ..design(&[6; 3]) },
];

impl Design {
    /// `truth` is given the server, the workload, and the run's place in its start, which rotates.
    fn runs(
        self,
        noise: &mut Noise,
        truth: impl Fn(usize, usize, f64) -> f64,
    ) -> Vec<Vec<(Observation, f64)>> {
        let (mut samples, mut count) = (Vec::new(), 0);
        for (server, &workloads) in self.servers.iter().enumerate() {
            let luck = [0; 3].map(|_| noise.around(1.0, 0.03));
            for workload in 0..workloads {
                let run = |cycle: usize| {
                    let age = ((workload + cycle * workloads / 3) % workloads) as f64;
                    let value = noise.around(truth(server, workload, age) * luck[cycle], 0.01);
                    let (place, start) = ((server + cycle) % self.devices, Some(server * 3 + cycle));
                    count += 1;
                    (count % self.loses_every > 0)
                        .then_some((Observation { value, cycle, place, start }, age))
                };
                samples.push((0..3).filter_map(run).collect());
            }
        }
        samples
    }

    fn model(self, noise: &mut Noise, truth: impl Fn(usize, usize, f64) -> f64) -> Model {
        Model::new(observations(&self.runs(noise, truth)), BOTH, Confidence::Plain)
    }

    /// The second server against the first, over the workloads that both have.
    fn effect(self, model: &Model) -> Contrast {
        let (first, both) = (self.servers[0], self.servers[1]);
        let pair = |workload| [(first + workload, 1.0 / both as f64), (workload, -1.0 / both as f64)];
        model.contrast(&Vec::from_iter((0..both).flat_map(pair)), 1).unwrap()
    }
}

fn observations(runs: &[Vec<(Observation, f64)>]) -> Vec<Vec<Observation>> {
    runs.iter().map(|sample| sample.iter().map(|(run, _)| *run).collect()).collect()
}

fn rates<const N: usize>(mut trial: impl FnMut(&mut Noise) -> [bool; N]) -> [f64; N] {
    let mut noise = Noise::seeded(12);
    let trials: Vec<[bool; N]> = (0..TRIALS).map(|_| trial(&mut noise)).collect();
    std::array::from_fn(|at| trials.iter().filter(|trial| trial[at]).count() as f64 / TRIALS as f64)
}

fn is_clear(contrast: Option<Contrast>) -> bool {
    contrast.unwrap().is_clear().unwrap()
}

#[test]
fn equal_servers_are_rarely_told_apart() {
    for design in DESIGNS {
        let found = rates(|noise| {
            let model = design.model(noise, |_, _, _| 100.0);
            let pair = model.compare(design.servers[0], 0, 1);
            [clearly_worse(&model).contains(&true), is_clear(Some(design.effect(&model))), is_clear(pair)]
        });
        println!("{:?}: false alarms for any pair, the effect and one pair {found:.3?}", design.servers);
        assert!(found.iter().all(|rate| *rate < 0.07));
    }
}

#[test]
fn they_would_often_be_if_starts_were_ignored() {
    let [found] = rates(|noise| {
        let mut samples = observations(&DESIGNS[1].runs(noise, |_, _, _| 100.0));
        samples.iter_mut().flatten().for_each(|run| run.start = None);
        [is_clear(Some(DESIGNS[1].effect(&Model::new(samples, BOTH, Confidence::Plain))))]
    });
    println!("ignoring starts: false alarms for the effect {found:.3}");
    assert!(found > 0.3);
}

#[test]
fn an_experiments_own_interval_covers_the_truth() {
    let [covered] = rates(|noise| {
        let values =
            Vec::from_iter(DESIGNS[0].runs(noise, |_, _, _| 100.0)[0].iter().map(|(run, _)| run.value));
        let [low, high] = Summary::of(&values, Confidence::Plain).unwrap().ci95.unwrap();
        [(low..=high).contains(&100.0)]
    });
    println!("coverage {covered:.3}");
    assert!(covered >= 0.93);
}

#[test]
fn workloads_of_one_server_are_told_apart_despite_its_starts() {
    let found = rates(|noise| {
        let model = DESIGNS[2]
            .model(noise, |server, workload, _| 100.0 + 12.0 * server as f64 + 4.0 * workload as f64);
        [is_clear(model.compare(1, 0, 1)), is_clear(Some(DESIGNS[2].effect(&model)))]
    });
    println!("found 4% between workloads, and 12% between servers: {found:.3?}");
    assert!(found[0] > 0.95 && found[1] > 0.9);
}

#[test]
fn the_luck_of_starts_is_neither_drift_nor_a_device() {
    let found = rates(|noise| {
        let runs = DESIGNS[5].runs(noise, |_, _, _| 100.0);
        let mut in_order = runs.clone();
        in_order.iter_mut().flatten().for_each(|(run, position)| *position += 16.0 * run.cycle as f64);
        let device = place_effect(observations(&runs)).unwrap().p_value < 0.05;
        [is_clear(trend(&in_order, 1.0, 1)), is_clear(trend_within_starts(&runs, 1.0, 1)), device]
    });
    println!("false alarms for order, a server's life and devices {found:.3?}");
    assert!(found.iter().all(|rate| *rate < 0.075));
}

#[test]
fn drift_over_a_servers_life_is_found_at_its_size() {
    let mut runs = DESIGNS[1].runs(&mut Noise::seeded(1), |_, _, age| 100.0 * 1.05_f64.powf(age / 11.0));
    let [low, high] = trend_within_starts(&runs, 11.0, 1).unwrap().ci95.unwrap();
    assert!(1.03 < low && (low..high).contains(&1.05), "{low} {high}");
    // An experiment that has the same place in every start takes the drift for its own.
    runs.iter_mut().zip(0..).for_each(|(sample, at)| sample.iter_mut().for_each(|run| run.1 = f64::from(at)));
    assert_eq!(trend_within_starts(&runs, 11.0, 1), None);
}

#[test]
fn the_p_value_agrees_with_the_interval() {
    let mut noise = Noise::seeded(2);
    for _ in 0..50 {
        let effect =
            DESIGNS[2].effect(&DESIGNS[2].model(&mut noise, |server, _, _| 100.0 + 6.0 * server as f64));
        assert_eq!(effect.is_clear(), effect.p_value.map(|p| p <= 0.05));
    }
}
