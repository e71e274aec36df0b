//! What the HTML page holds. How a browser shows it is in `peers`.

use serde_json::json;

use crate::forge::{Forge, completed, named};
use crate::scenes::{PEAK_WATTS, assert_says, awkward, five_hundred, report, serving, three};
use crate::support::Sandbox;

fn page(sandbox: &Sandbox) -> String {
    report(sandbox, &["--format", "html"])
}

fn sections(page: &str) -> Vec<&str> {
    page.split("<section id=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn a_full_study_gets_every_section_and_a_methods_paragraph() {
    let page = page(&serving());
    assert_eq!(
        sections(&page),
        ["results", "params", "pareto", "power", "latency", "checks", "warnings", "methods"]
    );
    let facts = [
        "2 × Simulated GPU, driver 550.1",
        "12 experiments in 3 cycles",
        "gaps of 10s",
        "the GPUs (NVML)",
        "devices as blocks",
    ];
    facts.iter().for_each(|fact| assert_says(page.split("id=\"methods\"").nth(1).unwrap(), fact));
    ["startup", "measure", "gap"].iter().for_each(|shade| assert_says(&page, &format!(">{shade}</text>")));
    assert_says(&page, &format!("The peak is {PEAK_WATTS} W"));
    assert_says(&page, "of 300 requests");
    assert!(page.split("<figure").skip(1).all(|figure| figure.contains(">simulated device</text>")));
}

#[test]
fn without_energy_it_says_so_and_has_no_empty_section() {
    let page = page(&three());
    assert_eq!(sections(&page), ["results", "checks", "methods"]);
    assert_says(&page, "Energy was not measured.");
}

#[test]
fn users_text_makes_no_markup() {
    let page = page(&awkward());
    assert_eq!((page.matches("<script").count(), page.matches("<img").count()), (1, 0));
    assert!(!page.contains('\u{1b}'));
}

#[test]
fn five_hundred_experiments_make_a_small_page_with_every_row() {
    let page = page(&five_hundred());
    assert_eq!(page.split("</table>").next().unwrap().matches("<tr").count(), 501);
    assert!(page.len() < 1_500_000, "{} bytes", page.len());
}

#[test]
fn a_long_series_is_thinned_and_keeps_its_peak() {
    let sandbox = Forge::new(named(&["long"]), 1).on("Simulated GPU").run(|run| {
        let sample = |at: u32| {
            format!("{},{},\n", f64::from(at) / 2000.0, if at == 123_457 { 700 } else { 100 + at % 7 })
        };
        run.leave(
            "series.csv",
            &format!("seconds,watts,celsius\n{}100,9999", (0..200_000).map(sample).collect::<String>()),
        );
        completed(json!({"wall_seconds": 100, "energy_joules": 10_000}))
    });
    let page = page(&sandbox);
    assert_says(&page, "The peak is 700.0 W");
    assert!(page.len() < 80_000 && !page.contains("Temperature over"), "{} bytes", page.len());
}
