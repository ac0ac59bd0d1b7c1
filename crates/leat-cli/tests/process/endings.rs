//! Bounded input ends, whatever the job and however little input there is.

use crate::harness::sql::*;
use crate::harness::{NONE, Sandbox};

const COUNT: &str = "SELECT COUNT(*) AS n FROM events";

#[track_caller]
fn assert_finished(sandbox: &Sandbox) {
    let status = sandbox.status();
    assert_eq!(status["run"]["status"], "finished");
    assert!(status["workers"].as_array().unwrap().is_empty());
    assert!(status["tasks"].as_array().unwrap().iter().all(|task| task["finished"] == true), "{status:#}");
    sandbox.assert_no_strays("out");
}

#[test]
fn with_and_without_a_shuffle_all_output_is_published() {
    let jobs: [(&str, &[&str]); 2] =
        [(COPY, &["a 1", "a 2", "a 8", "b 4"]), (MINUTES, &["00:00 a 3", "00:00 b 4", "01:00 a 8"])];
    for (query, expected) in jobs {
        for (mode, threads) in [("", 1), ("", 4), (STREAMING, 1), (STREAMING, 4)] {
            let sandbox = Sandbox::new(&format!("{mode}{}", job("", query)));
            sandbox.write("in/1.json", lines(&[("a", 1, 10), ("a", 8, 70)]));
            sandbox.write("in/2.json", "");
            sandbox.write("in/3.json", lines(&[("a", 2, 20), ("b", 4, 30)]));
            sandbox.ok(&format!("run job.sql --threads {threads} --commit-interval 1h")).says(&["Finished", "4 rows"]);
            assert_eq!(sandbox.rows("out"), expected);
            assert_finished(&sandbox);
        }
    }
}

#[test]
fn empty_files_and_an_empty_folder_end_too() {
    let inputs: [&[&str]; 3] = [&[], &[""], &["", "\n", ""]];
    for input in inputs {
        for mode in ["", STREAMING] {
            for (query, expected) in [(COPY, &NONE[..]), (MINUTES, &NONE), (SUMS, &NONE), (COUNT, &["0"])] {
                let sandbox = Sandbox::new(&format!("{mode}{}", updating_job("", query)));
                for (number, contents) in input.iter().enumerate() {
                    sandbox.write(&format!("in/{number}.json"), contents);
                }
                sandbox.ok("run job.sql").says(&["Finished", "0 rows from events"]);
                assert_eq!(sandbox.folded("out"), expected, "{mode} {query}");
                assert_finished(&sandbox);
            }
        }
    }
}

#[test]
fn empty_input_ends_once_wherever_it_is_killed() {
    for step in ["started", "cut", "staged", "stored", "committed", "published", "ending", "ended"] {
        let sandbox = Sandbox::new(&job("", COUNT));
        sandbox.kill_at(step, "run job.sql").killed();
        sandbox.ok("run job.sql");
        assert_eq!(sandbox.rows("out"), ["0"], "{step}");
        assert_finished(&sandbox);
    }
}

#[test]
fn a_join_ends_when_one_side_is_empty() {
    let query = "SELECT e.k, n.name FROM events e LEFT JOIN names n ON e.k = n.k";
    let names = format!("CREATE TABLE names (k STRING, name STRING) {};", files("names.json", "json", ""));
    let sandbox = Sandbox::new(&(names + &job("", query)));
    sandbox.write("names.json", "");
    sandbox.write("in/1.json", lines(&[("a", 1, 10)]));
    sandbox.ok("run job.sql");
    assert_eq!(sandbox.rows("out"), ["a null"]);
    assert_finished(&sandbox);
}

#[test]
fn a_missing_path_is_not_empty_input() {
    let sandbox = Sandbox::new(&job("", COUNT));
    std::fs::remove_dir(sandbox.path("in")).unwrap();
    sandbox.leat("run job.sql").code(1).says(&["in: no such file or folder"]);
    assert_eq!(sandbox.rows("out"), NONE);
}
