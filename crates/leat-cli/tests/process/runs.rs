//! Which run a start belongs to: the table in docs/running.md.

use std::fs;

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, NONE, Sandbox};

fn with_one_row(script: &str) -> Sandbox {
    let sandbox = Sandbox::new(script);
    sandbox.append("in/1.json", lines(&[("a", 1, 0)]));
    sandbox
}

type Change = fn(&Sandbox);

/// The three things that can change after a run has finished.
const CHANGES: [(&str, Change); 3] = [
    ("the script", |sandbox| {
        let script = fs::read_to_string(sandbox.path("job.sql")).unwrap();
        sandbox.write("job.sql", script.replace(COPY, &format!("{COPY} WHERE v > 0")));
    }),
    ("the input", |sandbox| sandbox.write("in/2.json", "")),
    ("the output", |sandbox| fs::remove_dir_all(sandbox.path("out")).unwrap()),
];

#[test]
fn an_unfinished_run_is_resumed_with_its_key_or_with_none() {
    let sandbox = with_one_row(&job(FOLLOW, COPY));
    sandbox.ok("run job.sql --catch-up --run monday");
    let resuming = format!("Resuming run {}", sandbox.run_id());
    sandbox.append("in/1.json", lines(&[("b", 2, 0)]));
    sandbox.ok("run job.sql --catch-up --run monday").says(&[&resuming]);
    sandbox.append("in/1.json", lines(&[("c", 3, 0)]));
    sandbox.ok(CATCH_UP).says(&[&resuming, "3 rows from events"]);
    assert_eq!(sandbox.rows("out"), ["a 1", "b 2", "c 3"]);
    assert_eq!(sandbox.status()["run"]["key"], "monday");
}

#[test]
fn comments_and_layout_do_not_change_a_job() {
    let sandbox = with_one_row(&updating_job(FOLLOW, SUMS));
    sandbox.ok(CATCH_UP);
    sandbox.write("job.sql", format!("-- Sums.\n{}", updating_job(FOLLOW, &SUMS.replace(" FROM", "\n  from"))));
    sandbox.ok(CATCH_UP).says(&["Resuming"]);
}

#[test]
fn a_changed_job_needs_upgrade_which_keeps_positions_and_state() {
    let sandbox = with_one_row(&updating_job(FOLLOW, SUMS));
    sandbox.ok(CATCH_UP);
    let run = sandbox.run_id();
    sandbox.write("job.sql", updating_job(FOLLOW, &SUMS.replace("GROUP", "WHERE v < 100 GROUP")));
    sandbox.append("in/1.json", lines(&[("a", 2, 0), ("a", 500, 0)]));
    sandbox.leat(CATCH_UP).code(2).says(&["--upgrade", "--new-run"]);
    assert_eq!(sandbox.folded("out"), ["a 1"]);

    sandbox.ok("run job.sql --catch-up --upgrade");
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.folded("out"), ["a 3"]);
    assert_eq!(sandbox.run_id(), run);
}

#[test]
fn an_upgrade_that_would_lose_state_is_refused_by_name() {
    let sandbox = with_one_row(&updating_job(FOLLOW, SUMS));
    sandbox.ok(CATCH_UP);
    let state = sandbox.status()["tasks"].as_array().unwrap().last().unwrap()["operator"].as_str().unwrap().to_owned();
    sandbox.write("job.sql", updating_job(FOLLOW, &SUMS.replace("SUM", "MAX")));
    sandbox.leat("run job.sql --catch-up --upgrade").code(2).says(&["would lose", &state, "--new-run"]);
    sandbox.write("job.sql", updating_job(FOLLOW, SUMS));
    sandbox.ok(CATCH_UP).says(&["Resuming"]);
}

#[test]
fn a_finished_run_reports_its_result_and_repeats_nothing() {
    for script in [job("", COPY), overwriting_job("")] {
        let sandbox = with_one_row(&script);
        sandbox.ok("run job.sql --run monday");
        let (run, files) = (sandbox.run_id(), sandbox.files("out"));
        for again in ["run job.sql", "run job.sql --run monday"] {
            sandbox.ok(again).says(&[&run, "already finished", "1 row from events", "1 row to answer"]);
        }
        assert_eq!(sandbox.files("out"), files);
    }
}

#[test]
fn a_change_after_the_finish_is_refused_by_name() {
    for (script, run) in [(job("", COPY), "run job.sql"), (overwriting_job(""), "run job.sql --run monday")] {
        for (what, change) in CHANGES {
            let sandbox = with_one_row(&script);
            sandbox.ok(run);
            change(&sandbox);
            let files = sandbox.files("out");
            sandbox.leat(run).code(2).says(&[&format!("but {what} changed"), "--new-run"]);
            assert_eq!(sandbox.files("out"), files);
        }
    }
}

#[test]
fn a_change_after_the_finish_repeats_a_job_that_only_overwrites() {
    for (what, change) in CHANGES {
        let sandbox = with_one_row(&overwriting_job(""));
        sandbox.ok("run job.sql");
        let run = sandbox.run_id();
        change(&sandbox);
        sandbox.ok("run job.sql").says(&["Finished"]);
        assert_ne!(sandbox.run_id(), run, "{what}");
        assert_eq!(sandbox.rows("out"), ["a 1"], "{what}");
    }
}

#[test]
fn overwrite_replaces_only_what_this_job_wrote() {
    let sandbox = with_one_row(&overwriting_job(""));
    sandbox.write("out/mine.json", "{\"k\":\"mine\"}\n");
    sandbox.write("other.sql", overwriting_job(""));
    sandbox.ok("run other.sql");
    sandbox.write("in/1.json", lines(&[("b", 2, 0)]));
    sandbox.ok("run job.sql");
    assert_eq!(sandbox.rows("out"), ["a 1", "b 2", "mine"]);

    // The job knows its files even with its state gone, and replaces them even with nothing.
    fs::remove_dir_all(sandbox.path(".leat")).unwrap();
    sandbox.write("in/1.json", "");
    sandbox.ok("run job.sql");
    assert_eq!(sandbox.rows("out"), ["a 1", "mine"]);
}

#[test]
fn overwrite_keeps_the_old_output_until_the_new_is_committed() {
    for (step, meanwhile) in [("staged", "a 1"), ("stored", "a 1"), ("committed", "a 1"), ("published", "b 22")] {
        let sandbox = with_one_row(&overwriting_job(""));
        sandbox.ok("run job.sql");
        sandbox.write("in/1.json", lines(&[("b", 22, 0)]));
        sandbox.kill_at(step, "run job.sql --commit-interval 1h").killed();
        assert_eq!(sandbox.rows("out"), [meanwhile], "{step}");
        sandbox.ok("run job.sql");
        assert_eq!(sandbox.rows("out"), ["b 22"], "{step}");
        sandbox.assert_no_strays("out");
    }
}

#[test]
fn a_cancelled_run_is_not_resumed() {
    let sandbox = with_one_row(&job(FOLLOW, MINUTES));
    sandbox.ok("run job.sql --catch-up --run monday");
    sandbox.ok("cancel job.sql").says(&["is cancelled"]);
    for again in [CATCH_UP, "run job.sql --catch-up --run monday", "run job.sql --catch-up --upgrade"] {
        sandbox.leat(again).code(2).says(&["cancelled", "--new-run"]);
    }
    sandbox.ok("run job.sql --catch-up --new-run").says(&["1 row from events"]);
    assert_eq!(sandbox.rows("out"), NONE);
}

#[test]
fn a_new_run_sees_nothing_of_the_old_one() {
    for new in ["--new-run", "--run tuesday"] {
        let sandbox = with_one_row(&updating_job(&format!("{FOLLOW}{KEEP_BAD_ROWS}"), SUMS));
        sandbox.append("in/1.json", "bad\n");
        sandbox.kill_at("committed", "run job.sql --catch-up --run monday --commit-interval 1h").killed();
        let run = sandbox.run_id();
        sandbox.write("in/1.json", lines(&[("a", 5, 0)]));
        sandbox.ok(&format!("{CATCH_UP} {new}")).says(&["1 row from events", "rejected  0 rows"]);
        assert_ne!(sandbox.run_id(), run);
        assert!(sandbox.rejects().is_empty());
        // What the old run committed is published all the same.
        assert_eq!(sandbox.rows_in_order("out"), ["+a 1", "+a 5"]);
    }
}

#[test]
fn a_superseded_key_is_refused() {
    let sandbox = with_one_row(&job("", COPY));
    for run in ["--run monday", "--run tuesday", "--new-run"] {
        sandbox.ok(&format!("run job.sql {run}"));
    }
    for key in ["monday", "tuesday"] {
        sandbox.leat(&format!("run job.sql --run {key}")).code(2).says(&[key, "superseded"]);
    }
    assert_eq!(sandbox.rows("out"), ["a 1"; 3]);
}

#[test]
fn state_is_kept_where_it_is_asked_for_and_only_if_needed() {
    let sandbox = with_one_row(&job("", COPY));
    sandbox.write("query.sql", events("") + COPY);
    for _ in 0..2 {
        assert_eq!(sandbox.ok("run query.sql").stdout, "{\"k\":\"a\",\"v\":1}\n");
        sandbox.ok("run job.sql --state elsewhere");
    }
    sandbox.ok("status --state elsewhere").prints(&["finished"]);
    assert_eq!(sandbox.rows("out"), ["a 1"]);
    assert!(!sandbox.path(".leat").exists());
}
