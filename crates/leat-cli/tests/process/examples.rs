//! The jobs in examples/. The expected figures are DuckDB's for the same file.

use std::path::Path;

use crate::harness::Sandbox;

fn project_root() -> Sandbox {
    let (sandbox, examples) = (Sandbox::new(""), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples"));
    std::os::unix::fs::symlink(examples, sandbox.path("examples")).unwrap();
    sandbox
}

#[test]
fn revenue_shows_a_table_of_windows() {
    let table = [
        "+------------------+----------+--------+-----------+---------+",
        "| hour_from        | category | orders | customers | revenue |",
        "+------------------+----------+--------+-----------+---------+",
        "| 2026-03-02 09:00 | coffee   |     25 |        22 |  654.20 |",
        "| 2026-03-02 09:00 | tea      |     10 |        10 |  241.60 |",
        "| 2026-03-02 09:00 | gear     |      2 |         2 |   68.40 |",
        "| 2026-03-02 10:00 | coffee   |     14 |        13 |  335.10 |",
        "| 2026-03-02 10:00 | gear     |      6 |         6 |  324.40 |",
        "| 2026-03-02 10:00 | tea      |      6 |         6 |  103.60 |",
        "| 2026-03-02 11:00 | coffee   |     28 |        24 |  578.10 |",
        "| 2026-03-02 11:00 | gear     |      4 |         4 |  212.50 |",
        "| 2026-03-02 11:00 | tea      |      6 |         6 |   78.40 |",
        "| 2026-03-02 12:00 | coffee   |     45 |        33 | 1060.30 |",
        "| 2026-03-02 12:00 | gear     |     12 |        12 |  523.90 |",
        "| 2026-03-02 12:00 | tea      |     12 |        11 |  170.60 |",
        "+------------------+----------+--------+-----------+---------+",
    ];
    let exit = project_root().ok("run examples/revenue.sql --format table");
    assert_eq!(exit.stdout.lines().collect::<Vec<_>>(), table);
}

#[test]
fn reports_writes_files_once() {
    let sandbox = project_root();
    sandbox.ok("run examples/reports.sql").says(&["Finished", "170 rows from orders"]);
    sandbox.ok("run examples/reports.sql").says(&["already finished"]);
    assert_eq!(sandbox.rows("out/sales").len(), 170);
    assert!(sandbox.path("out/sales/country=SE").is_dir());
    let bestsellers: Vec<_> = sandbox.rows("out/bestsellers").iter().map(|row| row.replace('"', "")).collect();
    assert_eq!(bestsellers, ["coffee,espresso beans 1 kg,68", "gear,hand grinder,14", "tea,sencha 100 g,37"]);
}
