//! What the commands print, and how they exit.

use std::fs;
use std::io::{self, BufRead, BufReader};

use serde_json::json;

use crate::harness::sql::*;
use crate::harness::{Process, RUN, Sandbox};

#[test]
fn status_as_json_names_the_run_its_workers_and_its_tasks() {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 10), ("a", 2, 70)]));
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["00:00 a 1"]);
    let status = sandbox.status();
    assert_eq!(status["run"]["status"], "running");
    assert_eq!([&status["rows"]["read"], &status["rows"]["written"]], [&json!({"events": 2}), &json!({"answer": 1})]);
    let tasks = status["tasks"].as_array().unwrap();
    assert_eq!([&tasks[0]["id"], &tasks[1]["id"], &tasks[tasks.len() / 2]["id"]], ["1.0", "1.1", "2.0"]);
    assert!(tasks.iter().all(|task| status["workers"] == json!([task["owner"]]) && task["standbys"] == json!([])));
    sandbox.ok("status job.sql").prints(&["is running", "waiting for a watermark past 2024-05-01 00:02:00"]);

    worker.end_with(libc::SIGKILL).killed();
    let status = sandbox.status();
    assert_eq!([&status["workers"], &status["tasks"][0]["owner"]], [&json!([]), &json!(null)]);
}

#[test]
fn explain_says_whether_state_is_bounded_and_touches_nothing() {
    for (query, verdict) in [(MINUTES, "; bounded"), (SUMS, "; unbounded")] {
        let sandbox = Sandbox::new(&updating_job(FOLLOW, query));
        sandbox.ok("explain job.sql").prints(&["stage 1", "events", "send to stage 2, by events.k", verdict, "answer"]);
        assert!(!sandbox.path("out").exists() && !sandbox.path(".leat").exists());
    }
}

#[test]
fn results_go_to_standard_output_in_the_format_asked_for() {
    let formats = [
        ("", "{\"two\":2,\"words\":\"a, b\"}\n"),
        ("--format csv", "two,words\n2,\"a, b\"\n"),
        ("--format table", "+-----+-------+\n| two | words |\n+-----+-------+\n|   2 | a, b  |\n+-----+-------+\n"),
    ];
    for (format, expected) in formats {
        let sandbox = Sandbox::new("");
        let mut command = sandbox.command(&format!("run {format} -e"));
        let exit = Process::start(command.arg("SELECT 1 + 1 AS two, 'a, b' AS words")).wait();
        assert_eq!(exit.code(0).says(&["Finished"]).stdout, expected);
    }
}

#[test]
fn a_wrong_call_exits_with_2() {
    let sandbox = Sandbox::new(&job("", COPY));
    let calls = [
        ("", "Usage"),
        ("run", "JOB.sql"),
        ("run missing.sql", "missing.sql"),
        ("run job.sql --threads 0", "--threads"),
        ("run job.sql --commit-interval soon", "--commit-interval"),
        ("run job.sql --new-run --run monday", "--new-run"),
        ("status job.sql", "no job has run"),
        ("rejects --state in", "no job has run"),
        ("cancel --state nowhere", "no job has run"),
    ];
    for (call, cause) in calls {
        assert_eq!(sandbox.leat(call).code(2).says(&[cause]).stdout, "");
    }
    assert_eq!(sandbox.files("").len(), 1);
}

#[test]
fn a_wrong_script_exits_with_2_and_names_the_place() {
    let scripts = [
        (events("") + "SELECT k,\n  w FROM events", ["job.sql, line 3, column 3", "w"]),
        (events("") + "SELEC k FROM events", ["job.sql, line 2, column 1", "SELEC"]),
        (job(", 'source.monitor-intervall' = '1s'", COPY), ["job.sql, line 1", "'source.monitor-interval'"]),
    ];
    for (script, words) in scripts {
        for command in ["run job.sql", "explain job.sql"] {
            Sandbox::new(&script).leat(command).code(2).says(&words);
        }
    }
}

#[test]
fn a_mistake_is_pointed_at_with_the_nearest_word() {
    let sandbox = Sandbox::new("SELECT amuont FROM (VALUES (1)) AS orders (amount)");
    assert_eq!(
        sandbox.leat("run job.sql").code(2).stderr,
        "error: job.sql, line 1, column 8: unknown column `amuont`; did you mean `amount`?\n \
         1 | SELECT amuont FROM (VALUES (1)) AS orders (amount)\n   |        ^\n"
    );
    sandbox.leat("run job.sql --catchup").code(2).says(&["'--catch-up'"]);
    sandbox.leat("stats job.sql").code(2).says(&["'status'"]);
}

#[test]
fn the_examples_in_help_are_calls_that_leat_takes() {
    let sandbox = Sandbox::new(&job("", COPY));
    sandbox.write("orders.csv", "region,amount\nnorth,2\n");
    for command in ["", "explain", "run", "status", "rejects"] {
        let help = sandbox.ok(&format!("{command} --help")).stdout;
        let examples = help.split_once("Examples:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
        for call in examples.map(|line| line.trim().split("   ").next().unwrap()) {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &call.replacen("leat", "\"$0\"", 1), env!("CARGO_BIN_EXE_leat")]);
            Process::start(shell.current_dir(sandbox.path(""))).wait().code(0);
        }
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let sandbox = Sandbox::new("");
    sandbox.write("leat.bash", sandbox.ok("completions bash").stdout);
    let complete = |words: &str| {
        let script = format!(
            "source leat.bash; COMP_WORDS=(leat {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _leat leat ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        Process::start(std::process::Command::new("bash").args(["-c", &script]).current_dir(sandbox.path("")))
            .wait()
            .stdout
    };
    assert_eq!(
        [complete("ser"), complete("run --cat"), complete("run --format t")],
        ["server\n", "--catch-up\n", "table\n"]
    );
    sandbox.ok("completions zsh").prints(&["#compdef leat"]);
}

#[test]
fn a_closed_pipe_ends_a_query_quietly() {
    let sandbox = Sandbox::new(&(events(FOLLOW) + COPY));
    sandbox.write("in/1.json", many_lines(0..20_000));
    let (pipe, writer) = io::pipe().unwrap();
    let worker = Process::redirected(&mut sandbox.command(RUN), Some(writer.into()), None);
    assert_eq!(BufReader::new(pipe).lines().next().unwrap().unwrap(), r#"{"k":"a","v":0}"#);
    assert_eq!(worker.wait().code(0).stderr, "");
}

#[test]
fn a_closed_pipe_fails_a_job_that_has_other_output_to_write() {
    let sandbox = Sandbox::new(&format!(
        "{} CREATE TABLE shown (k STRING, v BIGINT) WITH ('connector' = 'print');
        CREATE TABLE answer (k STRING, v BIGINT) {};
        EXECUTE STATEMENT SET BEGIN INSERT INTO shown {COPY}; INSERT INTO answer {COPY}; END;",
        events(""),
        files("out", "json", ""),
    ));
    sandbox.write("in/1.json", many_lines(0..20_000));
    let (pipe, writer) = io::pipe().unwrap();
    let worker = Process::redirected(&mut sandbox.command(RUN), Some(writer.into()), None);
    BufReader::new(pipe).lines().next();
    worker.wait().code(1).says(&["shown", "Broken pipe"]);
    sandbox.ok(RUN);
    assert_eq!(sandbox.rows("out").len(), 20_000);
}

#[test]
fn a_value_from_the_environment_reaches_neither_messages_nor_state() {
    const SECRET: &str = "hunter2";
    let sandbox = Sandbox::new(&format!(
        "CREATE TABLE words (k STRING) {}; CREATE TABLE answer {} AS SELECT k, COUNT(*) AS n FROM words GROUP BY k",
        files("in", "csv", ", 'csv.null-literal' = '${TOKEN}'"),
        files("out", "json", ""),
    ));
    sandbox.write("in/1.csv", format!("a\n{SECRET}\n"));
    sandbox.write("wrong.sql", job(", 'source.monitor-interval' = '${TOKEN}'", COPY));
    let calls =
        [("explain job.sql", 0), ("run job.sql --catch-up", 0), ("status job.sql --json", 0), ("run wrong.sql", 2)];
    for (call, code) in calls {
        let exit = Process::start(sandbox.command(call).env("TOKEN", SECRET)).wait().code(code);
        assert!(!format!("{exit:?}").contains(SECRET), "{exit:#?}");
    }
    for file in sandbox.files(".leat") {
        let contents = fs::read(sandbox.path(".leat").join(&file)).unwrap();
        assert!(!String::from_utf8_lossy(&contents).contains(SECRET), "{file:?}");
    }
    Process::start(sandbox.command("run job.sql").env("TOKEN", SECRET)).wait().code(0);
    assert_eq!(sandbox.rows("out"), ["a 1", "null 1"]);
    Process::start(sandbox.command("run job.sql").env_remove("TOKEN")).wait().code(2).says(&["TOKEN"]);
}
