//! Seeded noise for the simulations that test coverage, power and false alarms.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

pub struct Noise(ChaCha8Rng);

impl Noise {
    pub fn seeded(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// A normal value whose standard deviation is `share` of its mean.
    pub fn around(&mut self, mean: f64, share: f64) -> f64 {
        let deviate: f64 = StandardNormal.sample(&mut self.0);
        mean * (1.0 + share * deviate)
    }
}
