//! What shows only when rows differ: branches, patterns that change, slices and memory.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int32Array, ListArray, StringViewArray, StructArray,
    TimestampMillisecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Fault, compile, parse, run, texts};
use crate::algebra::expr;
use crate::scalar::Scalars;

fn evaluate(sql: &str, columns: &[ArrayRef]) -> Result<ArrayRef, Fault> {
    run(&Scalars::new("Europe/London").unwrap(), &parse(sql)?, columns)
}

fn values(sql: &str, columns: &[ArrayRef]) -> String {
    texts(&evaluate(sql, columns).unwrap()).join(" ").replace('\'', "")
}

fn ints(values: impl Into<Int32Array>) -> ArrayRef {
    Arc::new(values.into())
}

fn strings(values: &[&str]) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

#[test]
fn a_branch_fails_only_for_rows_that_need_it() {
    let columns = [ints(vec![6, 6, 6, 1]), ints(vec![Some(2), Some(0), None, Some(2)])];
    for (sql, expected) in [
        ("b <> 0 AND a / b > 1", "TRUE FALSE NULL FALSE"),
        ("b = 0 OR a / b > 1", "TRUE TRUE NULL FALSE"),
        ("CASE WHEN b = 0 THEN -1 WHEN a / b > 1 THEN a / b END", "3 -1 NULL NULL"),
        ("CASE b WHEN 0 THEN 0 ELSE CASE WHEN a > 1 THEN b / (a - 1) + a / b ELSE 9 END END", "3 0 NULL 9"),
        ("IF(b = 0, 0, a / b)", "3 0 NULL 0"),
        ("COALESCE(b, a / 2, 1 / 0)", "2 0 3 2"),
        ("a / NULLIF(b, 0)", "3 NULL NULL 0"),
    ] {
        assert_eq!(values(sql, &columns), expected, "{sql}");
    }
    assert_eq!(evaluate("a > 1 AND a / b > 1", &columns).err(), Some(Fault::Fails("division by zero".into())));
    assert_eq!(values("a + 1 / 0", &[ints(Vec::<i32>::new())]), "");
}

/// The engine finds a faulty row by slicing, so a row's outcome must not depend on its neighbours.
#[test]
fn a_batch_gives_what_its_rows_give_alone() {
    let mut random = StdRng::seed_from_u64(7);
    let mut pick = |count: usize| (0..60).map(|_| random.random_range(0..=count)).collect::<Vec<_>>();
    let mut column_of = |choices: &[&str]| -> ArrayRef {
        Arc::new(pick(choices.len()).into_iter().map(|at| choices.get(at)).collect::<StringViewArray>())
    };
    let text = column_of(&["", "a/b", "the first long text/with a second long part", "é/à and other accents", "12"]);
    let pattern = column_of(&["/", "[a-z]+", "long", "%a%"]);
    let format = column_of(&["yyyy-MM-dd", "HH:mm XXX", "h a", "ss.S"]);
    let number = ints(pick(4).into_iter().map(|at| (at < 4).then_some(at as i32)).collect::<Vec<_>>());
    // Around the hour that London's clocks repeat.
    let times = pick(11).into_iter().map(|at| 1_792_886_400_000 + at as i64 * 899_950);
    let times = Arc::new(TimestampMillisecondArray::from_iter_values(times).with_timezone("Europe/London"));
    let columns = [text, pattern, format, number, times];
    for sql in [
        "SUBSTRING(a, d) || SPLIT_INDEX(a, '/', d)",
        "REGEXP_EXTRACT(a, b)",
        "REGEXP_REPLACE(REPLACE(a, b, c), b, '-')",
        "a LIKE b",
        "DATE_FORMAT(e, c)",
        "DATE_FORMAT(e, 'dd HH XXX')",
        "CASE LOWER(a) WHEN '12' THEN a WHEN 'a/b' THEN LOWER(a) ELSE COALESCE(RIGHT(LOWER(a), 20 / NULLIF(d, 0)), b) END",
        "d > 0 AND (6 / d > 2 OR CHAR_LENGTH(a) / d > 1 AND a IN ('12', b))",
        "TRY_CAST(SPLIT(a, '/') AS ARRAY<INT>)",
        "IF(d > 1, ARRAY_DISTINCT(ARRAY[a, b, c, a]), SPLIT(a, b))[d + 1]",
        "MAP['/', a, 'long', c][b]",
        "JSON_STRING(IF(d > 1, ROW(a, MAP['k', d]), NULL))",
        "GREATEST(a, b, 'b')",
    ] {
        let scalars = Scalars::new("Europe/London").unwrap();
        let over = |start, rows| {
            let slices: Vec<_> = columns.iter().map(|column| column.slice(start, rows)).collect();
            texts(&run(&scalars, &parse(sql).unwrap(), &slices).unwrap())
        };
        assert_eq!(over(0, 60), (0..60).flat_map(|row| over(row, 1)).collect::<Vec<_>>(), "{sql}");
    }
}

#[test]
fn values_under_a_null_or_outside_a_slice_are_not_read() {
    let texts = strings(&["x", "1", "x"]);
    let (field, nulls) =
        (Arc::new(Field::new("f", DataType::Utf8View, true)), NullBuffer::from(vec![true, true, false]));
    let rows = StructArray::new(vec![field.clone()].into(), vec![texts.clone()], Some(nulls.clone()));
    let lists = ListArray::new(field, OffsetBuffer::from_lengths([1, 1, 1]), texts, Some(nulls));
    let columns = [Array::slice(&rows, 1, 2), Array::slice(&lists, 1, 2)];
    assert_eq!(values("a.f", &columns), "1 NULL");
    assert_eq!(values("CAST(a AS ROW<n INT>)", &columns), "(1) NULL");
    assert_eq!(values("CAST(b AS ARRAY<INT>)", &columns), "[1] NULL");
}

#[test]
fn parts_of_a_string_are_not_copied() {
    let columns = [strings(&["a short start/and an end that is long"])];
    for sql in ["SPLIT_INDEX(a, '/', 1)", "REGEXP_EXTRACT(a, '/(.*)', 1)", "SUBSTRING(a, 15)", "LTRIM(RIGHT(a, 23))"] {
        let result = evaluate(sql, &columns).unwrap();
        let (part, whole) = (result.as_string_view().value(0), columns[0].as_string_view().value(0));
        assert_eq!((part, part.as_ptr()), (&whole[14..], whole[14..].as_ptr()), "{sql}");
    }
}

#[test]
fn the_text_of_one_batch_is_bounded() {
    let columns = [strings(&[&"x".repeat(1000)]), ints(vec![16_000])];
    let many = columns.map(|column| arrow::compute::concat(&[column.as_ref(); 20]).unwrap());
    let outcome = evaluate("REPEAT(a, b)", &many);
    assert_eq!(outcome.err(), Some(Fault::Fails("one batch of results would take over 256 MiB".into())));
}

#[test]
fn equal_floats_compare_and_join_as_equal() {
    let floats = |values: [f64; 3]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
    let columns = [floats([-0.0, f64::NAN, 1.0]), floats([0.0, -f64::NAN, f64::NAN])];
    assert_eq!(values("a = b", &columns), "TRUE TRUE FALSE");
    assert_eq!(values("a < b", &columns), "FALSE FALSE FALSE");
    assert_eq!(values("a IN (0, 2)", &columns), "TRUE FALSE FALSE");
    let keys =
        ["a", "b"].map(|name| evaluate(&format!("`$canonical`({name})"), &columns).unwrap().slice(0, 2).to_data());
    assert_eq!(keys[0], keys[1]);
}

#[test]
fn volatile_functions_are_computed_for_each_row_and_call() {
    let columns = [ints(vec![0; 50])];
    let distinct =
        |sql| texts(&evaluate(sql, &columns).unwrap()).into_iter().collect::<std::collections::BTreeSet<_>>();
    assert_eq!(distinct("UUID()").len(), 50);
    assert_eq!(distinct("RAND() = RAND()"), ["'FALSE'".to_owned()].into());
    assert_eq!(distinct("CASE RAND_INTEGER(2) WHEN 0 THEN 1 WHEN 1 THEN 1 END"), ["'1'".to_owned()].into());
    let (now, _) = compile(&Scalars::new("UTC").unwrap(), &parse("PROCTIME()").unwrap(), &[]).unwrap();
    assert_eq!(now.to_string(), "PROCTIME()");
    let age = format!("ABS(UNIX_TIMESTAMP() - {}) < 600", leat_core::time::now() / 1000);
    assert_eq!(
        values(&format!("{age} AND CURRENT_DATE <= LOCALTIMESTAMP AND NOW() <= CURRENT_TIMESTAMP"), &[]),
        "TRUE"
    );
}

#[test]
fn a_compiled_expression_reads_like_its_sql() {
    let columns = [ints(vec![1]), strings(&["x"]), Arc::new(TimestampMillisecondArray::from(vec![0]))];
    for sql in [
        "(a + 1) * (-a) - (a - 2.50) / 3.0E0",
        "a > 1 AND (b LIKE 'it''s%' OR NOT (a IN (1, 2))) AND b IS NOT NULL",
        "CASE WHEN HOUR(c) = 1 THEN TRY_CAST(b AS INT) ELSE ARRAY[a][1] END",
        "FLOOR((c - INTERVAL '90' MINUTE) TO DAY) < TIMESTAMP '2026-03-01 00:00:00.000'",
        "CAST(TIMESTAMPDIFF(DAY, c, c) AS STRING) || UPPER(b)",
    ] {
        assert_eq!(compile(&Scalars::new("UTC").unwrap(), &parse(sql).unwrap(), &columns).unwrap().0.to_string(), sql);
    }
}

#[test]
fn deep_nesting_is_planned() {
    let nested = format!("{}a{}", "CASE WHEN a > 0 THEN ABS(".repeat(20), ") ELSE 1.5 END".repeat(20));
    // Scripts too are planned on a thread with a large stack.
    let planner = std::thread::Builder::new().stack_size(64 << 20).spawn(move || values(&nested, &[ints(vec![2, -2])]));
    assert_eq!(planner.unwrap().join().unwrap(), "2.0 1.5");
}

#[test]
fn insert_converts_numbers_without_loss_and_parses_nothing() {
    let scalars = Scalars::new("UTC").unwrap();
    let is_allowed = |value: &str, to: &str| {
        let type_of = |sql: &str| evaluate(sql, &[]).unwrap().data_type().clone();
        let input = expr::positional([type_of(value)].iter()).unwrap();
        scalars.assign(expr::column(0), &input, &type_of(&format!("CAST(NULL AS {to})"))).is_ok()
    };
    for (value, to) in
        [("1", "BIGINT"), ("1", "TINYINT"), ("1e0", "DECIMAL"), ("NULL", "DATE"), ("ROW(1)", "ROW<n DOUBLE>")]
    {
        assert!(is_allowed(value, to), "{value} to {to}");
    }
    for (value, to) in [("1.0", "INT"), ("'1'", "INT"), ("1", "STRING"), ("ARRAY[1e0]", "ARRAY<INT>")] {
        assert!(!is_allowed(value, to), "{value} to {to}");
    }
    let input = expr::positional([arrow::datatypes::DataType::Int32].iter()).unwrap();
    let narrowed = scalars.assign(expr::column(0), &input, &arrow::datatypes::DataType::Int8).unwrap();
    let narrowed = scalars.compile(&narrowed, &input).unwrap();
    let fits = |value| {
        narrowed.evaluate(&arrow::array::RecordBatch::try_from_iter([("0", ints(vec![value]))]).unwrap()).is_ok()
    };
    assert_eq!((fits(127), fits(128)), (true, false));
}

#[test]
fn every_function_is_in_the_manual() {
    let manual = include_str!("../../../../../docs/functions.md");
    let words: Vec<_> = manual.split(|ch: char| !ch.is_alphanumeric() && ch != '_').collect();
    let mut missing = Scalars::new("UTC").unwrap().function_names();
    missing.retain(|name| !words.contains(&name.as_str()));
    assert_eq!(missing, [""; 0]);
}
