//! The phases that llem's own load marks, and that the meters treat in a way of their own.

/// The phase that becomes the window of the energy metrics.
pub const MEASURE: &str = "measure";
pub const STARTUP: &str = "startup";
pub const WARMUP: &str = "warmup";
/// The phase in which a kept server idles after its start.
pub const LOADED_IDLE: &str = "loaded_idle";
