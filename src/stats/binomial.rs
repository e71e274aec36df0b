//! Whether a count of successes shows a share.

use statrs::function::beta::checked_beta_reg;

/// Whether the true share is above `share`, by Clopper and Pearson's one-sided bound. Counts need not be whole.
pub fn shows_share([successes, trials]: [f64; 2], share: f64, risk: f64) -> bool {
    let chance = checked_beta_reg(successes, trials - successes + 1.0, share);
    share <= 0.0 || chance.is_ok_and(|chance| chance <= risk)
}
