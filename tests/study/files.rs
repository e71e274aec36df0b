//! Files as people save them.

use std::os::unix::fs::symlink;

use crate::support::Sandbox;
use crate::{names, plan_in, refused, refused_in};

const STUDIES: [(&str, &str); 3] = [
    (
        "ncl",
        "# é\n{ name = \"s\",\n  experiments = [{ command = [\"echo\", m%\"\n    é\n    b\n  \"%] }] }\n",
    ),
    ("dhall", "-- é\n{ name = \"s\"\n, experiments = [ { command = [ \"echo\", ''\n  é\n  b'' ] } ] }\n"),
    ("json", "{\"name\": \"s\",\n \"experiments\": [{\"command\": [\"echo\", \"é\\nb\"]}]}\n"),
];

#[test]
fn encodings_line_endings_and_names_change_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("clean.json", STUDIES[2].1);
    let expected = plan_in(&sandbox, &["clean.json"]);
    for (extension, text) in STUDIES {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let variants: [Vec<u8>; 4] = [
            text.replace('\n', "\r").into(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            windows.into(),
        ];
        for bytes in variants {
            let name = format!("mes études/Étude 1.{}", extension.to_uppercase());
            assert_eq!(plan_in(sandbox.write(&name, bytes), &[&name]), expected, "{name}");
        }
    }
}

#[test]
fn another_encoding_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("study.ncl", b"{\n name = \"caf\xe9\" }");
    refused_in(&sandbox, &[]).says("line 2 is not UTF-8 text; save the file as UTF-8");
}

#[test]
fn a_linked_study_imports_and_runs_beside_the_real_file() {
    let sandbox = Sandbox::new();
    sandbox.write("real/command.json", r#"["sh", "-c", "echo here > ran"]"#);
    sandbox.write("real/a.ncl", r#"{ name = "s", experiments = [{ command = import "command.json" }] }"#);
    symlink("real/a.ncl", sandbox.path("study.ncl")).unwrap();
    sandbox.run(&["exec"]).exits(0);
    assert_eq!(sandbox.read("real/ran"), "here\n");
}

#[test]
fn a_stale_copy_of_the_library_is_never_read() {
    let sandbox = Sandbox::new();
    let study = r#"{ name = "s", experiments = (import "llem.ncl").sweep { n = [1] } (fun p => { command = ["true"] }) }"#;
    sandbox.write("llem.ncl", "{ stale").write("study.ncl", study);
    assert_eq!(names(&plan_in(&sandbox, &[])), ["n=1"]);
}

#[test]
fn a_mistake_in_an_import_names_that_file() {
    let sandbox = Sandbox::new();
    sandbox.write("study.ncl", r#"{ name = "s", experiments = import "parts/all.yaml" }"#);
    sandbox.write("parts/all.yaml", "- command: [a]\n  retires: 1\n");
    refused_in(&sandbox, &[])
        .says("parts/all.yaml:2: experiments[0].retires: unknown field; did you mean `retries`?");
}

#[test]
fn what_is_no_study_is_named_for_what_it_is() {
    let sandbox = Sandbox::new();
    refused_in(&sandbox, &[]).says("no study.ncl or study.dhall").says("llem init");
    sandbox.write("all/batching.ncl", "{}");
    refused_in(&sandbox, &["all/batchng.ncl"])
        .says("no such study: all/batchng.ncl; did you mean all/batching.ncl?");
    refused_in(&sandbox, &["all"]).says("all is a folder");
    sandbox.write("run/manifest.json", "{}");
    refused_in(&sandbox, &["run"]).says("`llem resume run`");
    symlink("gone.ncl", sandbox.path("link.ncl")).unwrap();
    refused_in(&sandbox, &["link.ncl"]).says("a link that leads to no file");
    nix::unistd::mkfifo(&sandbox.path("pipe.ncl"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    refused_in(&sandbox, &["pipe.ncl"]).says("not a regular file");
    refused("study.yaml", "study_name: s").says("ends in .ncl").says("llenergymeasure");
}
