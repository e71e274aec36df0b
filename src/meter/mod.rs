//! Joules, watts and temperature.

pub fn gpu_settings_main(_: &[String]) -> anyhow::Result<crate::record::Exit> {
    anyhow::bail!("not built yet")
}
