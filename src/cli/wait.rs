//! Waiting for what another process does.

use std::time::Duration;

use crate::sys;

/// Polls until the condition holds, or the seconds are up.
pub fn wait_for(seconds: f64, mut holds: impl FnMut() -> bool) -> bool {
    let began = sys::monotonic();
    while !holds() {
        let waited = sys::monotonic() - began;
        if waited > seconds {
            return false;
        }
        std::thread::sleep(Duration::from_millis(if waited < 3.0 { 20 } else { 250 }));
    }
    true
}
