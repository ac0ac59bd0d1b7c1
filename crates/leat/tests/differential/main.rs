//! Runs generated queries over generated data in leat and in SQLite, and requires the same rows.
//!
//! `LEAT_SEEDS=7` runs one seed, and `LEAT_SEEDS=1000..3000` a range. A failure leaves its script and
//! files in a folder that it names. A seed fixes all but the timing of threads and commits.

#![allow(clippy::unwrap_used)]

mod case;
mod compare;
mod coverage;
mod dialect;
mod dice;
mod drive;
mod oracle;
mod query;
mod table;
mod types;

use std::num::NonZero;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::{fs, slice, thread};

use leat::{Job, ResultFormat};

use case::Case;
use coverage::Coverage;
use drive::{Driver, Leg};
use query::{Rel, ancestry};

const USUAL_SEEDS: Range<u64> = 0..200;
/// Of these, the few run that have a kind of step which the usual seeds lack.
const SPARE_SEEDS: Range<u64> = 200..3000;

#[test]
fn leat_agrees_with_sqlite() {
    if let Ok(seeds) = std::env::var("LEAT_SEEDS") {
        let number = |text: &str| text.parse::<u64>().expect("LEAT_SEEDS is a seed, or a range such as 10..20");
        let range = seeds.split_once("..").map(|(from, to)| number(from)..number(to));
        check_seeds(range.unwrap_or_else(|| number(&seeds)..number(&seeds) + 1));
        return;
    }
    let mut coverage = Coverage::new();
    coverage.add(&check_seeds(USUAL_SEEDS));
    for seed in SPARE_SEEDS.filter(|&seed| !case::is_large(seed)) {
        if coverage.missing.is_empty() {
            return;
        }
        if coverage.would_gain_from(&Case::generate(seed)) {
            coverage.add(&check_seeds(seed..seed + 1));
        }
    }
    assert!(coverage.missing.is_empty(), "no seed exercises {:?}", coverage.missing);
}

/// Requires that all pass, and describes the steps that they exercised.
fn check_seeds(seeds: Range<u64>) -> Vec<String> {
    let (seeds, exercised, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            match check_seed(seed) {
                Ok(steps) => exercised.lock().unwrap().extend(steps),
                Err(report) => {
                    println!("seed {seed}: {report}\n");
                    failed.lock().unwrap().push(seed);
                }
            }
        }
    };
    // A job often waits, for the disk or for more lines.
    let threads = 2 * thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    exercised.into_inner().unwrap()
}

/// Describes the steps that the seed exercised, or reports on the first of them that fails alone.
fn check_seed(seed: u64) -> Result<Vec<String>, String> {
    let case = Case::generate(seed);
    let attempt = |results: &[Rel]| {
        let folder = tempfile::tempdir().unwrap();
        check(&case, results, folder.path()).map_err(|report| (report, folder))
    };
    attempt(&case.results).map_err(|whole| {
        let mut steps = ancestry(&case.results).into_iter().filter(|relation| !relation.step.sql.is_empty());
        let (report, folder) = steps.find_map(|step| attempt(slice::from_ref(&step)).err()).unwrap_or(whole);
        format!("{report}The files are in {}", folder.keep().display())
    })
}

fn check(case: &Case, results: &[Rel], folder: &Path) -> Result<Vec<String>, String> {
    let (script, tables) = (case.script(results, folder), case.inputs(results));
    fs::write(folder.join("job.sql"), &script).unwrap();
    let job = Job::from_sql(&script, "job.sql", ResultFormat::Json);
    let job = job.map_err(|error| format!("the script is refused: {error}\n{script}"))?;
    let mut driver = Driver::new(case, job, &tables, folder);
    let (legs, mut emits_early) = (driver.legs(), false);
    let ran = legs.iter().try_for_each(|&leg| {
        driver.run(leg)?;
        let has_output = |result| !compare::published(folder, result).is_empty();
        emits_early |= matches!(leg, Leg::CatchUp | Leg::Live | Leg::CatchUpAll) && results.iter().all(has_output);
        Ok(())
    });
    let agrees =
        |result: &Rel| compare::compare(case, folder, result).map_err(|fault| format!("in {}, {fault}", result.name));
    ran.and_then(|()| results.iter().try_for_each(agrees))
        .map_err(|fault| format!("{fault}\n{script}{}\n", driver.log.join("\n")))?;
    Ok(coverage::describe(case, results, emits_early, &driver.log))
}
