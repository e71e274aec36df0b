//! A labelled row for each experiment, under a heading for each group of `--by`.

use super::{free_params, short_label};
use crate::report::Report;
use crate::report::figure::axis::Axis;
use crate::report::figure::chart::Chart;
use crate::report::figure::frame::Frame;
use crate::report::figure::style::{PALE, WHITE};
use crate::report::figure::text;

const ROW: f64 = 22.0;
const CAPTION: f64 = 17.0;

/// By group, from the top.
pub struct Rows(Vec<(String, Vec<usize>)>);

impl Rows {
    /// Of the experiments that pass the test: all, or where they are more than `most`, each group's first.
    pub fn leading(report: &Report, most: usize, test: impl Fn(usize) -> bool) -> Self {
        let passing = |ranked: &[usize]| ranked.iter().copied().filter(|&config| test(config)).collect();
        let mut groups: Vec<(String, Vec<usize>)> =
            report.answer.groups.iter().map(|group| (group.label.clone(), passing(&group.ranked))).collect();
        groups.retain(|(_, configs)| !configs.is_empty());
        if groups.iter().map(|(_, configs)| configs.len()).sum::<usize>() > most {
            groups.truncate(most);
            let each = most / groups.len().max(1);
            groups.iter_mut().for_each(|(_, configs)| configs.truncate(each));
        }
        Self(groups)
    }

    pub fn groups(&self) -> &[(String, Vec<usize>)] {
        &self.0
    }

    pub fn configs(&self) -> Vec<usize> {
        self.0.iter().flat_map(|(_, configs)| configs).copied().collect()
    }

    /// The chart, and each row's place on its vertical axis, whose unit is a pixel.
    ///
    /// Where labels would take half the width, only the params' values are shown; failing that, each label
    /// stands above its row.
    pub fn chart(&self, report: &Report, frame: &Frame, values: Axis) -> (Chart, Vec<f64>) {
        let (configs, params, width) = (self.configs(), free_params(report), frame.width);
        let has_headings = self.0.len() > 1 && !params.is_empty();
        let spelled = |config: usize, with_names: bool| {
            let (own, mut words) = (&report.results.configs[config], Vec::new());
            for (param, value) in params.iter().filter_map(|param| Some((param, param.value_of(config)?))) {
                words.push(if with_names {
                    format!("{}={}", param.name, param.show(value))
                } else {
                    param.show(value).into()
                });
            }
            match (own.is_named() || words.is_empty(), with_names) {
                (true, _) => own.label.clone(),
                (false, true) => words.join(" "),
                (false, false) => words.join(", "),
            }
        };
        let [full, brief] = [true, false]
            .map(|names| configs.iter().map(|&config| spelled(config, names)).collect::<Vec<_>>());
        let names = params.iter().map(|param| param.name).collect::<Vec<_>>().join(", ");
        let fit = |labels: &[String]| labels.iter().all(|label| text::width(label) <= 0.42 * width);
        let is_brief =
            !fit(&full) && fit(&brief) && text::wrap(&names, configs.len() as f64 * ROW).len() <= 2;
        let is_above = !fit(&full) && !is_brief;
        let room = width - 18.0;
        let fitted = |(label, &config): (String, &usize)| {
            if text::width(&label) <= room { label } else { short_label(report, config, room) }
        };
        let mut labels = if is_brief { brief } else { full }.into_iter().zip(&configs).map(fitted);
        let (mut captions, mut ticks, mut places, mut y) = (Vec::new(), Vec::new(), Vec::new(), 0.0);
        for (heading, configs) in &self.0 {
            if has_headings {
                let headings = self.0.iter().map(|(heading, _)| heading.as_str());
                captions.push((y + 7.0, text::shorten_among(heading, headings, room), PALE));
                y += CAPTION;
            }
            for label in labels.by_ref().take(configs.len()) {
                if is_above {
                    captions.push((y + 10.0, label, WHITE));
                    y += CAPTION - 2.0;
                } else {
                    ticks.push((y + ROW / 2.0, label));
                }
                places.push(y + ROW / 2.0);
                y += ROW;
            }
        }
        let rows = Axis::labelled(if is_brief { names } else { String::new() }, [y + 2.0, 0.0], ticks);
        let mut chart = frame.chart(y + 2.0, values, rows);
        captions.iter().for_each(|(y, label, plate)| chart.caption_row(*y, label, *plate));
        (chart, places)
    }
}
