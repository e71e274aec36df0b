//! The machine that a part of a run was measured on.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub host: String,
}

impl Machine {
    /// One line for a methods paragraph.
    pub fn describe(&self) -> String {
        self.host.clone()
    }

    /// Each way in which this machine may measure differently from an earlier one.
    pub fn differences(&self, earlier: &Self) -> Vec<String> {
        let moved = (self.host != earlier.host).then(|| format!("host {} was {}", self.host, earlier.host));
        moved.into_iter().collect()
    }
}
