//! The part of the model that says what the study asks, and which numbers answer it.

use serde::{Deserialize, Serialize};

use crate::record::is_default;
pub use crate::record::metric::Better;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    #[serde(skip_serializing_if = "is_default")]
    pub metric: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub better: Option<Better>,
    #[serde(rename = "where", skip_serializing_if = "is_default")]
    pub conditions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub by: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricDefinition {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub formula: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub better: Option<Better>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cost {
    #[serde(skip_serializing_if = "is_default")]
    pub usd_per_kwh: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub usd_per_gpu_hour: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub grams_per_kwh: Option<f64>,
    pub pue: f64,
}

impl Default for Cost {
    fn default() -> Self {
        Self { usd_per_kwh: None, usd_per_gpu_hour: None, grams_per_kwh: None, pue: 1.0 }
    }
}
