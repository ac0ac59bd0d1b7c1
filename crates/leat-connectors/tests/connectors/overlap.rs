use crate::harness::*;

#[test]
fn a_sink_feeds_exactly_the_tables_that_would_find_its_files() {
    let mut sink = Folder::new("csv", &[("n", INT), ("day", INT)]);
    sink.put("out/old.csv", "");
    std::os::unix::fs::symlink(sink.path.join("out"), sink.path.join("link")).unwrap();
    let root = sink.path.display().to_string();
    for (written, is_partitioned, read, feeds) in [
        ("out", false, "out", true),
        ("out/new", false, "out", true),
        ("out", false, "other/../out/", true),
        ("out", false, "link", true),
        ("link/new", false, "out", true),
        ("out", false, "out/*.csv", true),
        ("out", false, "o*", true),
        ("out/a/b", false, "**/part-*", true),
        ("out", true, "out/day=1", true),
        ("out", true, "out/*/*", true),
        ("out", false, "out/old.csv", false),
        ("out", false, "out/*.json", false),
        ("out", false, "out/orders-*.csv", false),
        ("out", false, "out/day=1", false),
        ("out", false, "*.csv", false),
        ("out/_new", false, "out", false),
        ("out2", false, "out", false),
    ] {
        sink.table.partitioned_by = if is_partitioned { vec![1] } else { vec![] };
        sink = sink.with("path", &format!("{root}/{written}"));
        let source = Folder::new("csv", &[("n", INT)]).with("path", &format!("file://{root}/{read}"));
        assert_eq!(sink.table.feeds(&source.table), feeds, "{written} and {read}");
    }
}
