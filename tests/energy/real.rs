//! With real Python packages, still on the simulated driver.

use serde_json::json;

use crate::rig::*;
use crate::support::{REPOSITORY, Sandbox};

#[test]
#[ignore = "needs nvidia-ml-py: see .ci/real/energy.sh"]
fn gpu_check_agrees_with_the_counter_as_nvidia_ml_py_reads_it() {
    let stand_in = format!("{REPOSITORY}/tests/energy/stand-in");
    let sandbox = Sandbox::new().gpus(2).env("PYTHONPATH", stand_in).env("PYTHONDONTWRITEBYTECODE", "1");
    sandbox.simgpu("set 0 celsius_per_watt 0.1");
    let study = format!("{REPOSITORY}/studies/gpu-check.ncl");
    let only = ["--only", "first", "--only", "fixed 10 s after heavy work"];
    sandbox.run(&[&["exec", &study, "--out", "run"], &only[..]].concat()).exits(0);
    let verdict = sandbox.read("run/gpu-check.md");
    for part in ["read by nvidia-ml-py", " W, 35 °C", "Within 1% of the counter: yes", " | 10 | 35 | "] {
        assert!(verdict.contains(part) && !verdict.contains("absent"), "no {part:?} in {verdict}");
    }
}

#[test]
#[ignore = "needs pandas: see .ci/real/energy.sh"]
fn pandas_reads_the_series_as_numbers_that_add_up_to_the_result() {
    let sandbox = script("sleep 0.3; simgpu load 0 300 3 measure", json!({})).gpus(2);
    let _rapl = Rapl::package(&sandbox);
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    let program = "import pandas, sys\n\
                   read = lambda name: pandas.read_csv(f'run/{sys.argv[1]}/{name}.csv')\n\
                   series, phases = read('series'), read('phases')\n\
                   assert all(map(pandas.api.types.is_numeric_dtype, series.dtypes)), series.dtypes\n\
                   inside = series[series.seconds.between(phases.begin_seconds[0], phases.end_seconds[0])]\n\
                   print(inside.watts.mean())";
    let python = sandbox.program("python3", &["-c", program, it["dir"].as_str().unwrap()]);
    let mean_watts = sandbox.launch(python).wait().exits(0).stdout.trim().parse().unwrap();
    assert_near(&it, "mean_watts", mean_watts, 0.04);
}
