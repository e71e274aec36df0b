use std::collections::BTreeSet;

use serde_json::json;

use crate::rig::{Report, report_says, slope, study};
use crate::support::{Sandbox, Signal, nodes, wait_until};

#[test]
fn a_search_that_is_killed_makes_the_same_choices() {
    let [plain, killed] = [0; 2].map(|_| Sandbox::with_study(study(slope(16), "delay<=9.5")));
    let (whole, parted) = (plain.start(), killed.hold("sixth").start());
    wait_until("the sixth run has begun", || killed.read("ran").lines().count() == 6);
    report_says(&killed, &[], &["The search has not ended: 5 runs"]);
    parted.signal(Signal::SIGKILL);
    parted.wait();
    wait_until("the run has been ended", || killed.strays().is_empty());
    killed.release("sixth");
    killed.resume(&[]).exits(0);
    whole.wait().exits(0);
    let ran = killed.read("ran");
    let mut lines: Vec<&str> = ran.lines().collect();
    lines.dedup();
    assert_eq!(lines, plain.read("ran").lines().collect::<Vec<_>>());
}

#[test]
fn a_search_that_ran_out_says_so_and_goes_on_after_a_replan() {
    let mut study = study(slope(20), "delay<=13.5");
    study["execution"]["search"]["max_runs"] = json!(4);
    let sandbox = Sandbox::with_study(study.clone());
    sandbox.exec().exits(0);
    let (short, first_runs) = (Report::of(&sandbox), sandbox.read("ran"));
    assert_eq!(json!([short.search(0)["runs"], short.search(0)["settled"]]), json!([4, false]));
    report_says(&sandbox, &[], &["cannot tell whether it is within 2%", "raise max_runs"]);

    study["execution"]["search"]["max_runs"] = json!(60);
    sandbox.write("study.json", study.to_string()).resume(&["--replan"]).exits(0);
    let (long, ran) = (Report::of(&sandbox), sandbox.read("ran"));
    assert_eq!(json!([long.winner(0)["params"]["x"], long.search(0)["settled"]]), json!([13, true]));
    assert!(ran.starts_with(&first_runs) && BTreeSet::from_iter(ran.lines()).len() == ran.lines().count());

    study["execution"] = json!({});
    sandbox.write("study.json", study.to_string()).resume(&["--replan"]).exits(0);
    assert_eq!(sandbox.read("ran").lines().filter(|line| line.ends_with(" 1")).count(), 20);
    assert!(Report::of(&sandbox).search(0).is_null());
}

#[test]
fn a_search_fills_all_lanes() {
    let mut experiments = slope(16);
    for experiment in &mut experiments {
        experiment["prepare"] =
            json!(["sh", "-c", "echo >> begun; until [ $(wc -l < begun) -ge 3 ]; do sleep 0.02; done"]);
    }
    let sandbox = Sandbox::with_study(study(experiments, "delay<=9.5"));
    sandbox.run(&["exec", "study.json", "--out", "run", "--lanes", "0,1,2"]).exits(0);
    let manifest = sandbox.manifest();
    let devices =
        BTreeSet::from_iter(nodes(&manifest, "experiment").iter().map(|node| node["device"].to_string()));
    assert_eq!((devices.len(), &Report::of(&sandbox).winner(0)["params"]["x"]), (3, &json!(9)));
}
