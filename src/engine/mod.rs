//! Engines and their workloads.

pub fn harness_main(_: &[String]) -> anyhow::Result<crate::record::Exit> {
    anyhow::bail!("not built yet")
}
