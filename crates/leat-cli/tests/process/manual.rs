//! Runs the commands and scripts that the README and the tutorial show.

use std::path::Path;
use std::process::Command;

use crate::harness::{Process, Sandbox};

/// `scripts/test-install` runs the first, and the second is what runs this test.
const NOT_RUN: [&str; 2] = ["cargo install", "scripts/test"];

/// Runs a page's `sh` blocks in one shell. A `sql` block is saved under the name in its first line, and a `text`
/// block is what the block before it prints.
fn follow(page: &str) -> (Sandbox, usize) {
    let (sandbox, root) = (Sandbox::new(""), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    std::os::unix::fs::symlink(root.join("examples"), sandbox.path("examples")).unwrap();
    let (text, mut script, mut expected) =
        (std::fs::read_to_string(root.join(page)).unwrap(), String::new(), Vec::new());
    for (number, block) in text.split("```").skip(1).step_by(2).enumerate() {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => {
                let commands = commands.lines().filter(|line| !NOT_RUN.iter().any(|start| line.starts_with(start)));
                script += &format!("{{\n{}\n}} > printed-{number}\n", commands.collect::<Vec<_>>().join("\n"));
            }
            ("sql", job) => sandbox.write(job.lines().next().unwrap().strip_prefix("-- ").unwrap(), job),
            ("text", output) => expected.push((number - 1, output)),
            (language, _) => panic!("{page} has a block of {language}"),
        }
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_leat")).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell
        .args(["-ec", &format!("trap 'kill -9 $(jobs -p) 2>/dev/null || :' EXIT\n{script}")])
        .current_dir(sandbox.path(""));
    Process::start(shell.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()))).wait().code(0);
    for (number, output) in &expected {
        assert_eq!(std::fs::read_to_string(sandbox.path(&format!("printed-{number}"))).unwrap(), *output);
    }
    (sandbox, expected.len())
}

#[test]
fn the_tutorial_prints_what_it_says() {
    assert_eq!(follow("docs/tutorial.md").1, 3);
}

#[test]
fn the_readme_prints_what_it_says_and_its_job_runs() {
    let (sandbox, outputs) = follow("README.md");
    assert_eq!(outputs, 1);
    sandbox.write(
        "clicks/1.json",
        "{\"url\":\"/\",\"ts\":\"2026-03-02 09:00:10\"}\n{\"url\":\"/\",\"ts\":\"2026-03-02 09:01:10\"}\n",
    );
    sandbox.ok("run views.sql --catch-up").says(&["2 rows from clicks", "1 row to views"]);
}
