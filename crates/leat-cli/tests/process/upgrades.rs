//! Edited scripts that take over a run, and state that older versions of leat stored.

use std::path::Path;

use crate::harness::sql::*;
use crate::harness::*;

const COUNTS: &str = "SELECT k, COUNT(*) AS total FROM events GROUP BY k";

/// The names that `explain` lists with this fate.
fn fated(sandbox: &Sandbox, fate: &str) -> Vec<String> {
    let explained = sandbox.ok("explain job.sql").stdout;
    explained
        .lines()
        .filter_map(|line| line.strip_prefix(&format!("  {fate} ")))
        .map(|name| name.trim().to_owned())
        .collect()
}

fn upgrade_dropping(sandbox: &Sandbox, name: &str) {
    Process::start(sandbox.command(&format!("{CATCH_UP} --upgrade --drop-state")).arg(name)).wait().code(0);
}

#[test]
fn counts_go_on_when_a_filter_is_added_before_them() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, COUNTS));
    sandbox.append("in/a.json", lines(&[("a", 1, 0), ("a", -1, 0)]));
    sandbox.ok(CATCH_UP);
    sandbox.write("job.sql", updating_job(FOLLOW, &COUNTS.replace("GROUP", "WHERE v > 0 GROUP")));
    assert_eq!(["kept", "new", "lost"].map(|fate| fated(&sandbox, fate).len()), [2, 0, 0]);
    sandbox.append("in/a.json", lines(&[("a", 1, 0), ("a", -1, 0)]));
    sandbox.ok(&format!("{CATCH_UP} --upgrade"));
    assert_eq!(sandbox.folded("out"), ["a 3"]);
}

#[test]
fn state_is_lost_only_by_name_and_does_not_come_back() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, SUMS));
    sandbox.append("in/a.json", lines(&[("a", 10, 0)]));
    sandbox.ok(CATCH_UP);

    sandbox.write("job.sql", updating_job(FOLLOW, COUNTS));
    let ([sums], [counts]) = (&fated(&sandbox, "lost")[..], &fated(&sandbox, "new")[..]) else { panic!("one of each") };
    sandbox.leat(&format!("{CATCH_UP} --upgrade")).code(2).says(&["--drop-state", sums]);
    sandbox.append("in/a.json", lines(&[("a", 20, 0)]));
    // The kill leaves the snapshot that still has the sums as the newest.
    let mut command = sandbox.command(&format!("{CATCH_UP} --upgrade --drop-state"));
    Process::start(command.arg(sums).env("LEAT_KILL_AT", "published")).wait().killed();

    sandbox.write("job.sql", updating_job(FOLLOW, SUMS));
    sandbox.append("in/a.json", lines(&[("a", 300, 0)]));
    upgrade_dropping(&sandbox, counts);
    assert_eq!(sandbox.rows_in_order("out"), ["+a 10", "+a 1", "+a 300"]);
}

/// Each fixture is a run that was killed between a commit and its publication; see the folder's README.
#[test]
fn runs_stored_in_every_released_format_go_on() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let versions: Vec<_> =
        std::fs::read_dir(&fixtures).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    for fixture in versions {
        let (resumed, fresh) = (Sandbox::new(""), Sandbox::new(""));
        for sandbox in [&resumed, &fresh] {
            let copy = std::process::Command::new("cp").arg("-R").arg(fixture.join(".")).arg(sandbox.path("")).status();
            assert!(copy.unwrap().success());
            sandbox.append("in/a.json", std::fs::read(fixture.join("rest.json")).unwrap());
        }
        std::fs::remove_dir_all(fresh.path("state")).and_then(|()| std::fs::remove_dir_all(fresh.path("out"))).unwrap();
        let exits = [&resumed, &fresh].map(|sandbox| {
            let exit = sandbox.ok("run job.sql --state state --catch-up");
            sandbox.ok("drain --state state");
            sandbox.ok("run job.sql --state state");
            exit
        });
        assert!(exits[0].stderr.contains("applied 1 commit"), "{}", exits[0].stderr);
        assert!(resumed.folded("out").len() > 20);
        assert_eq!(resumed.folded("out"), fresh.folded("out"), "{}", fixture.display());
        assert_eq!(resumed.ok("rejects --state state").stdout, fresh.ok("rejects --state state").stdout);
    }
}
