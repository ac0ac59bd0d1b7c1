//! What the seeds must have exercised.

use crate::case::{Case, Mode};
use crate::dialect::Dialect;
use crate::query::{Rel, ancestry};

/// For each of these, separated by semicolons, some step that gave rows must have all the parts in its description.
const REQUIRED: &str = "
    Batch; Streaming; Following; large; CatchUp; Live; Interrupted; csv; debezium-json; an empty table; Batch & updating input
    memory None; memory Some(1024); large & memory Some(262144); snapshots every 0ns; commits every 1ms; 4 threads
    calculate; UNION ALL; UNION SELECT; INTERSECT; EXCEPT; SELECT DISTINCT; CROSS JOIN UNNEST; LEFT JOIN UNNEST
    streaming & plain aggregate & updating input; plain aggregate & HAVING; plain aggregate & FILTER; plain aggregate & (DISTINCT
    COUNT(*); SUM(; AVG(; MIN(; MAX(; VAR_POP; VAR_SAMP; STDDEV_POP; STDDEV_SAMP; FIRST_VALUE; LAST_VALUE; ARRAY_AGG; LISTAGG
    regular & INNER JOIN; regular & LEFT JOIN; regular & RIGHT JOIN; regular & FULL JOIN; streaming & JOIN & updating input
    WHERE EXISTS; WHERE NOT EXISTS; IN (SELECT; NOT IN (SELECT; regular & , (SELECT; uncorrelated & , (SELECT
    interval & INNER JOIN & early; interval & LEFT JOIN & early; interval & RIGHT JOIN; interval & FULL JOIN; interval & EXISTS
    same window & INNER JOIN; same window & LEFT JOIN; same window & FULL JOIN; same window & EXISTS; same window & early
    TUMBLE & early; HOP & early; CUMULATE & early; SESSION & early; SESSION & (DISTINCT; HOP & (DISTINCT; with gaps
    windows of rows; aggregate by window; cascaded window aggregate; window top-N
    top-N & ROW_NUMBER; top-N & , RANK; top-N & DENSE_RANK; streaming & top-N & updating input
    deduplication to the first; deduplication to the last; deduplication by arrival
    over all before & ROWS; over all before & RANGE; over a bounded frame & ROWS; over a bounded frame & RANGE; over & early; LAG(
    sort & LIMIT; sort & OFFSET";

pub struct Coverage {
    pub missing: Vec<&'static str>,
}

impl Coverage {
    pub fn new() -> Self {
        Self { missing: REQUIRED.trim().split([';', '\n']).map(str::trim).collect() }
    }

    pub fn add(&mut self, descriptions: &[String]) {
        self.missing.retain(|required| !shows(descriptions, required));
    }

    pub fn would_gain_from(&self, case: &Case) -> bool {
        let descriptions = describe(case, &case.results, case.mode != Mode::Batch, &[]);
        self.missing.iter().any(|required| shows(&descriptions, required))
    }
}

fn shows(descriptions: &[String], required: &str) -> bool {
    descriptions.iter().any(|description| required.split(" & ").all(|part| description.contains(part)))
}

/// Describes each step that gave rows to a result that has rows. A job emits early if it does before its input ends.
pub fn describe(case: &Case, results: &[Rel], emits_early: bool, legs: &[String]) -> Vec<String> {
    let tables = case.inputs(results);
    let flags = [
        (case.mode != Mode::Batch, "streaming"),
        (case.is_large, "large"),
        (emits_early, "early"),
        (tables.iter().any(|table| table.lines.is_empty()), "an empty table"),
    ];
    let traits = flags.into_iter().filter_map(|(holds, name)| holds.then_some(name));
    let traits: Vec<_> = traits.chain(tables.iter().map(|table| table.format.name())).collect();
    let describe = |relation: &Rel| {
        let (step, sql) = (&relation.step, Dialect::Leat.render(&relation.step.sql));
        let input = if step.inputs.iter().all(|input| input.step.append_only) { "" } else { "updating input" };
        format!("{:?} {legs:?} {traits:?} {input} {}: {sql}", case.mode, step.kind)
    };
    let with_rows: Vec<_> = results.iter().filter(|result| result.len > 0).cloned().collect();
    ancestry(&with_rows).iter().filter(|relation| relation.len > 0).map(describe).collect()
}
