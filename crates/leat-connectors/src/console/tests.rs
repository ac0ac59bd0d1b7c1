use leat_core::arrow::array::{ArrayRef, Int32Array, IntervalYearMonthArray, ListArray, RecordBatch, StringViewArray};
use leat_core::arrow::datatypes::Int32Type;

use super::*;
use crate::ResultFormat;
use crate::options::Options;

fn rows() -> Batch {
    let numbers: ArrayRef = Arc::new(Int32Array::from(vec![Some(7), None]));
    let names: ArrayRef = Arc::new(StringViewArray::from(vec!["日本", "\x1b[0m\n"]));
    RecordBatch::try_from_iter([("n", numbers), ("name", names)]).unwrap().into()
}

/// The text of each epoch, the last of which finishes the run.
fn epochs(sink: &dyn Sink, batches: &[Option<Batch>]) -> Vec<String> {
    let id = String::new;
    let writer =
        sink.open(&SinkContext { job: id(), location: id(), run: id(), log: id(), sink: 0, spared: vec![] }).unwrap();
    let texts = batches.iter().enumerate().map(|(epoch, batch)| {
        batch.iter().for_each(|batch| writer.encode(batch.clone()).unwrap()().unwrap());
        let staged = writer.cut(if epoch + 1 == batches.len() { EpochEnd::Finishes } else { EpochEnd::Continues });
        staged.unwrap().map_or_else(id, |staged| Output::from_bytes(&staged.store().unwrap()).unwrap().text)
    });
    texts.collect()
}

fn results(format: ResultFormat, updating: bool, bounded: bool, batches: &[Option<Batch>]) -> Vec<String> {
    epochs(&*result_sink(rows().rows.schema(), format, updating, bounded).unwrap(), batches)
}

#[test]
fn a_bounded_result_is_one_table_at_the_end() {
    let table = r"+------+-------------+
|    n | name        |
+------+-------------+
|    7 | 日本        |
| NULL | \u001b[0m\n |
+------+-------------+
";
    assert_eq!(
        results(ResultFormat::Table, false, true, &[Some(rows().slice(0, 1)), Some(rows().slice(1, 1))]),
        ["", table]
    );
}

#[test]
fn a_huge_result_is_not_held_back() {
    let texts = results(ResultFormat::Table, false, true, &[Some(rows().weighted(vec![20_000, 1])), None]);
    assert_eq!((texts[0].lines().count(), texts[1].lines().count()), (20_004, 1));
}

#[test]
fn an_empty_result_has_its_header() {
    assert!(results(ResultFormat::Table, false, true, &[None])[0].contains("| n | name |"));
    assert_eq!(results(ResultFormat::Csv, false, true, &[None, None]), ["", "n,name\n"]);
    assert_eq!(results(ResultFormat::Json, false, true, &[None]), [""]);
}

#[test]
fn an_updating_result_shows_each_change_at_its_commit() {
    let changes = [1, -1].map(|weight| Some(rows().slice(0, 1).weighted(vec![weight])));
    let table = results(ResultFormat::Table, true, false, &changes);
    assert!(table[0].contains("| op | n | name |") && table[0].ends_with("| +I | 7 | 日本 |\n"));
    assert!(table[1].starts_with("| -D | 7 | 日本 |\n"));
    assert_eq!(results(ResultFormat::Csv, true, false, &changes), ["op,n,name\n+I,7,日本\n", "-D,7,日本\n"]);
    assert_eq!(results(ResultFormat::Json, true, false, &changes)[1], "{\"op\":\"-D\",\"n\":7,\"name\":\"日本\"}\n");
}

#[test]
fn results_may_have_types_that_no_table_has() {
    let months: ArrayRef = Arc::new(IntervalYearMonthArray::from(vec![14]));
    let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]));
    let rows = RecordBatch::try_from_iter([("i", months), ("l", list)]).unwrap();
    for (format, line) in [
        (ResultFormat::Table, "| 1 years 2 mons | [1, NULL] |"),
        (ResultFormat::Csv, "1 years 2 mons,\"[1,null]\""),
        (ResultFormat::Json, r#"{"i":"1 years 2 mons","l":[1,null]}"#),
    ] {
        let sink = result_sink(rows.schema(), format, false, true).unwrap();
        assert!(epochs(&*sink, &[Some(rows.clone().into())])[0].contains(line), "{line}");
    }
}

#[test]
fn print_has_flinks_form() {
    let options = [("print-identifier".to_owned(), "t".to_owned())].into();
    let sink = Print::parse(&mut Options::new(&options)).unwrap().sink(false);
    let lines = "t> +I[7, 日本]\nt> +I[7, 日本]\nt> -D[null, \\u001b[0m\\n]\n";
    assert_eq!(epochs(&*sink, &[Some(rows().weighted(vec![2, -1]))]), [lines]);
}

#[test]
fn only_a_terminal_gets_control_characters_escaped() {
    for (is_terminal, expected) in [(true, "a\\u009b\\r\n"), (false, "a\u{9b}\r\n")] {
        let mut shown = Vec::new();
        show(&mut shown, is_terminal, "a\u{9b}\r\n").unwrap();
        assert_eq!(shown, expected.as_bytes());
    }
}

#[test]
fn a_closed_pipe_has_its_own_kind_of_error() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    assert_eq!(show(writer, false, "row\n").unwrap_err().kind(), leat_core::ErrorKind::OutputClosed);
}
