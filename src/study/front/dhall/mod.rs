use super::Evaluated;
use crate::study::{problem::Problem, source::{Source, Sources}};
pub fn evaluate(_: &Source, _: &mut Sources) -> Result<Evaluated, Vec<Problem>> {
    Err(vec![Problem::new("Dhall is not built yet")])
}
