//! Which runs share their grades. The answers belong to a model and its settings, and not to one run or to a GPU's
//! clock, so accuracy is judged on all the questions that any of those runs were asked.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use crate::stats::Grades;
use crate::study::Experiment;

#[derive(Default)]
pub struct SharedGrades {
    /// The `answering` of experiments that differ in nothing but their names or params. A script may read those.
    told_by_params: HashSet<String>,
    pooled: HashMap<String, Arc<Grades>>,
}

impl SharedGrades {
    /// Before any run.
    pub fn among<'a>(experiments: impl Iterator<Item = &'a Experiment>) -> Self {
        let (mut shared, mut owners) = (Self::default(), HashMap::new());
        for experiment in experiments {
            let (key, identity) = (answering(experiment), (&experiment.name, &experiment.params));
            if *owners.entry((key.clone(), json!(experiment.gpu).to_string())).or_insert(identity) != identity
            {
                shared.told_by_params.insert(key);
            }
        }
        shared
    }

    /// `graded` are the runs that count.
    pub fn new<'a>(
        experiments: impl Iterator<Item = &'a Experiment>,
        graded: Vec<(&Experiment, &Grades)>,
    ) -> Self {
        if graded.is_empty() {
            return Self::default();
        }
        let mut shared = Self::among(experiments);
        let mut marks = HashMap::<_, Vec<_>>::new();
        for (experiment, grades) in graded {
            marks.entry(shared.key(experiment)).or_default().extend(grades.iter());
        }
        shared.pooled = marks.into_iter().map(|(key, marks)| (key, Arc::new(Grades::of(marks)))).collect();
        shared
    }

    pub fn of(&self, experiment: &Experiment) -> Option<&Arc<Grades>> {
        if self.pooled.is_empty() { None } else { self.pooled.get(&self.key(experiment)) }
    }

    /// Equal for experiments that share their grades.
    pub fn key(&self, experiment: &Experiment) -> String {
        let key = answering(experiment);
        if self.told_by_params.contains(&key) { json!(experiment).to_string() } else { key }
    }
}

/// All of an experiment that could change an answer or its mark.
fn answering(experiment: &Experiment) -> String {
    let (name, params, gpu) = Default::default();
    json!(Experiment { name, params, gpu, ..experiment.clone() }).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Of each experiment, when only the first has run.
    fn accuracies(experiments: Value) -> Vec<Option<f64>> {
        let experiments: Vec<Experiment> = serde_json::from_value(experiments).unwrap();
        let shared = SharedGrades::new(experiments.iter(), vec![(&experiments[0], &Grades::of([(0, 1.0)]))]);
        experiments.iter().map(|experiment| shared.of(experiment)?.accuracy()).collect()
    }

    fn at(name: &str, model: &str, clock: u32) -> Value {
        json!({"name": name, "command": [model], "gpu": {"clock_mhz": clock}})
    }

    #[test]
    fn another_clock_has_the_same_grades_and_another_model_does_not() {
        assert_eq!(
            accuracies(json!([at("a", "m", 900), at("b", "m", 1200), at("c", "n", 900)])),
            [Some(1.0), Some(1.0), None]
        );
    }

    #[test]
    fn experiments_that_only_a_script_could_tell_apart_share_nothing() {
        assert_eq!(
            accuracies(json!([at("a", "m", 900), at("b", "m", 900), at("c", "m", 1200)])),
            [Some(1.0), None, None]
        );
    }
}
