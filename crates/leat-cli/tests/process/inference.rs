//! Tables that take their columns from their files.

use crate::harness::{Process, Sandbox};

fn with_file(name: &str, contents: &str) -> Sandbox {
    let sandbox = Sandbox::new("");
    sandbox.write(name, contents);
    sandbox
}

/// The `CREATE TABLE` that `explain` prints for a path, on one line. It must read what the path does.
#[track_caller]
fn declaration(sandbox: &Sandbox, path: &str) -> String {
    let query = format!("SELECT * FROM '{path}'");
    let explained = Process::start(sandbox.command("explain -e").arg(&query)).wait().code(0).stdout;
    let statement = explained.split_once(";\n").unwrap().0;
    let declared = sandbox.query(&format!("{statement}; SELECT * FROM {}", statement.split(' ').nth(2).unwrap()));
    assert_eq!(declared.code(0).stdout, sandbox.query(&query).code(0).stdout);
    statement.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_csv_column_gets_the_type_that_keeps_all_its_values() {
    for (values, expected) in [
        ("1 -9223372036854775808", "BIGINT"),
        ("1 9223372036854775808", "DECIMAL(38, 0)"),
        ("1 2.50 -0.125", "DECIMAL(18, 3)"),
        ("0.30000000000000004 1", "DOUBLE"),
        ("1e3 NaN", "DOUBLE"),
        ("0.1234567890123456789", "DECIMAL(38, 19)"),
        ("10115 01234", "STRING"),
        ("+4930123", "STRING"),
        ("1e3 9007199254740993", "STRING"),
        ("true FALSE", "BOOLEAN"),
        ("t f", "BOOLEAN"),
        ("f", "STRING"),
        ("2026-03-01", "DATE"),
        ("2026-03-01 2026-02-30", "STRING"),
        ("10:00 23:59:59.5", "TIME"),
        ("2026-03-01 2026-03-01T10:00:00.1234", "TIMESTAMP(6)"),
        ("2026-03-01T10:00:00+01:00", "TIMESTAMP_LTZ(3)"),
        ("1 NULL", "BIGINT"),
        ("10.100.200.250", "STRING"),
    ] {
        let rows: String = values.split(' ').map(|value| format!("1,{value}\n")).collect();
        let statement = declaration(&with_file("t.csv", &format!("n,v\n{rows}2,\n")), "t.csv");
        assert!(statement.contains(&format!("n BIGINT, v {expected} )")), "{values}: {statement}");
    }
}

#[test]
fn odd_names_and_a_database_dump_are_declared_as_they_are_read() {
    let sandbox = with_file("t.csv", ",a`b,a`b,select,\"it's\nx\"\n0,1,2,3,4\n");
    assert!(
        declaration(&sandbox, "t.csv")
            .contains("column1 BIGINT, `a``b` BIGINT, `a``b_2` BIGINT, `select` BIGINT, `it's x`")
    );
    sandbox.write("dump", "1\t\\N\t\"a\\tb\n2\t2.5\t\\N\n");
    assert!(declaration(&sandbox, "dump").contains("column1 BIGINT, column2 DECIMAL(18, 1), column3 STRING"));
    sandbox.query("SELECT * FROM 'dump'").prints(&["1,,\"\"\"a\tb\"\n2,2.5,\n"]);
}

#[test]
fn json_gives_rows_arrays_and_maps() {
    let counts: Vec<_> = (0..300).map(|n| format!("\"k{n}\":1")).collect();
    let first = r#"{"n":1,"s":"7","u":{"a b":[{"x":1}]},"mixed":[1],"none":null,"blank":{}}"#;
    let second = format!(r#"{{"n":2.5,"u":{{"ok":true}},"mixed":"x","counts":{{{}}}}}"#, counts.join(","));
    let statement = declaration(&with_file("t.ndjson", &format!("{first}\n{second}\n")), "t.ndjson");
    let columns = "n DECIMAL(18, 1), s STRING, u ROW<`a b` ARRAY<ROW<x BIGINT>>, ok BOOLEAN>, mixed STRING, `none` STRING, \
                   blank STRING, counts MAP<STRING, STRING>";
    assert!(statement.contains(columns), "{statement}");
}

#[test]
fn a_folder_of_parquet_gives_its_types_and_partitions() {
    let sandbox = with_file("t.json", r#"{"n":1.50,"t":"2026-03-01T10:00:00Z","tags":["a"],"region":"a/b","y":2026}"#);
    let copy = "CREATE TABLE sink PARTITIONED BY (region, y) WITH ('connector' = 'filesystem', 'path' = 'p', 'format' = 'parquet')
                AS SELECT * FROM 't.json'";
    sandbox.query(copy).code(0);
    let statement = declaration(&sandbox, "p");
    let expected = "n DECIMAL(18, 2), t TIMESTAMP_LTZ(3), tags ARRAY<STRING>, `region` STRING, y BIGINT ) PARTITIONED BY (`region`, y)";
    assert!(statement.contains(expected), "{statement}");
    assert_eq!(sandbox.query("SELECT * FROM 'p'").stdout, sandbox.query("SELECT * FROM 't.json'").stdout);
    let misspelt =
        "CREATE TABLE p (n DOUBLE, tag STRING) WITH ('connector' = 'filesystem', 'path' = 'p', 'format' = 'parquet');
                    SELECT * FROM p";
    sandbox.query(misspelt).code(0).says(&["column `tag`; did you mean `tags`?"]);
}

#[test]
fn a_value_beyond_the_sample_is_never_misread() {
    for (usual, odd, cause) in [
        ("7", "007", "has a leading zero"),
        ("7", "7.5", "has a fraction"),
        ("7", "seven", "is not a number"),
        ("7.5", "7.55", "has more decimal places"),
        ("1e3", "9007199254740993", "has digits, which DOUBLE would lose"),
        ("2026-03-01 10:00:00", "2026-03-01 10:00:00.0005", "has digits of a second"),
        ("2026-03-01 10:00:00", "2026-03-01 10:00:00+02:00", "has a time zone"),
    ] {
        let sandbox = with_file("in/1.csv", &format!("n,v\n1,{usual}\n"));
        sandbox.write("in/2.csv", format!("v,n\n{odd},2\n"));
        let query = |size: &str| sandbox.query(&format!("SELECT v FROM 'in' WITH ('scan.sample-size' = '{size}')"));
        query("1").code(1).says(&["in/2.csv, line 2", cause, "set 'scan.sample-size' to 'all'"]);
        let kept = query("all").code(0).stdout;
        assert!(kept.ends_with(&format!("{}\n", odd.replace("10:00:00+02:00", "08:00:00Z"))), "{kept}");
    }
}

#[test]
fn what_may_be_misread_is_pointed_out() {
    for (text, warning) in [
        ("n,v\n1,5\n2,n/a\n3,6\n", "column v is a STRING because of 'n/a'"),
        ("n;v\n1;5,00 €\n", "column v is a STRING because of '5,00 €'"),
        ("n,v\n1,01.03.26\n", "column v is a STRING because of '01.03.26'"),
        ("n,v\na,5\nTotal,5\n", "its last row starts with 'Total'"),
        ("ada,x\nbo,y\n", "line 1 is taken for a header"),
    ] {
        with_file("t.csv", text).query("SELECT * FROM 't.csv'").code(0).says(&["warning: table 't.csv': ", warning]);
    }
    with_file("t.csv", "v\n5\nn/a\n6\n").query("SELECT SUM(v) FROM 't.csv'").code(2).says(&["because of 'n/a'"]);
}

#[test]
fn what_is_ambiguous_is_asked() {
    for (text, option) in [
        ("region,2025,2026\nnorth,1,2\n", "'csv.header'"),
        ("7,n/a\n8,1\n9,2\n", "'csv.header'"),
        ("1;2,5\n2;3,5\n", "'csv.field-delimiter'"),
    ] {
        with_file("t.csv", text).query("SELECT * FROM 't.csv'").code(2).says(&[option, "FROM 'file' WITH ("]);
    }
    let sandbox = with_file("t.csv", "");
    sandbox.query("SELECT * FROM 't.csv'").code(2).says(&["t.csv is empty"]);
    sandbox.query("SELECT * FROM 'u.csv'").code(2).says(&["line 1, column 15: u.csv: no such file or folder"]);
    sandbox.query("SELECT * FROM 't.csv' WITH ('csv.heder' = 'true')").code(2).says(&["did you mean 'csv.header'?"]);
}

#[test]
fn files_can_be_joined_windowed_and_given_a_watermark() {
    let sandbox = with_file("orders.csv", "id,ts\n1,2026-03-01 10:00:00\n1,2026-03-01 10:30:00\n");
    sandbox.write("users.json", r#"[{"id":1,"who":"ada"}]"#);
    for query in [
        "SELECT who, COUNT(*) FROM 'orders.csv' JOIN 'users.json' u ON orders.id = u.id GROUP BY who",
        "SELECT TRIM(LEADING 'x' FROM 'xada'), COUNT(*) FROM 'orders.csv', 'users.json' WHERE who IS DISTINCT FROM 'bo'",
        "SELECT 'ada', COUNT(*) FROM TABLE(TUMBLE(TABLE 'orders.csv', DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end",
        "SET 'execution.runtime-mode' = 'streaming';
         CREATE TABLE o (WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = '*.csv');
         SELECT 'ada', COUNT(*) FROM TABLE(TUMBLE(TABLE o, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end",
    ] {
        sandbox.query(query).code(0).prints(&["\nada,2\n"]);
    }
}

#[test]
fn a_job_cannot_write_where_it_reads() {
    let sandbox = with_file("in/a.csv", "n\n1\n");
    let copy = |from: &str| {
        sandbox.query(&format!("CREATE TABLE t WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv') AS SELECT * FROM '{from}'"))
    };
    copy("./in/*.csv").code(2).says(&["while it writes there"]);
    copy("in/a.csv").code(0);
}

#[test]
fn the_tabs_of_a_database_client_have_no_quotes() {
    let sandbox = with_file("t.tsv", "id\tname\n1\t\"Big\" Al\n2\tBo\nNULL\tNULL\n");
    assert_eq!(
        sandbox.query("SELECT id + 1 AS n, name FROM 't.tsv'").code(0).stdout,
        "n,name\n2,\"\"\"Big\"\" Al\"\n3,Bo\n,\n"
    );
}

#[test]
fn a_first_attempt_is_told_the_way() {
    let sandbox = with_file("api.json", "{\n  \"charges\": [{\"amount\": 1}, {\"amount\": 2}],\n  \"more\": false\n}");
    sandbox
        .query("SELECT SUM(amount) FROM 'api.json'")
        .code(2)
        .says(&["'api.json' has charges, more; UNNEST(charges) gives"]);
    sandbox.query("SELECT SUM(i.amount) FROM 'api.json', UNNEST(charges) AS i").code(0).prints(&["\n3\n"]);
    for name in ["api.json", "\"api.json\""] {
        sandbox.query(&format!("SELECT * FROM {name}")).code(2).says(&["a file's name goes in single quotes"]);
    }
}

#[test]
fn a_path_from_the_environment_stays_out_of_messages() {
    let variables = vec![("ROOT", "hush/".to_owned()), ("PART", "line".to_owned())];
    let sandbox = with_file("hush/line/a.csv", "n,m\n1,2\nx\n3,4\n").with_variables(variables);
    let declared = |options: &str| {
        sandbox.query(&format!("CREATE TABLE t (n INT, m INT) WITH ('connector' = 'filesystem', 'format' = 'csv', {options}); SELECT n FROM t"))
    };
    for exit in [
        sandbox.query("SELECT * FROM '${ROOT}/${PART}/*.csv'").code(2),
        declared("'path' = '${ROOT}/${PART}'").code(1),
        declared("'path' = '${ROOT}/${PART}', 'csv.ignore-parse-errors' = 'true'").code(0),
    ] {
        assert!(exit.stderr.contains("${ROOT}/${PART}/a.csv, line 3") && !exit.stderr.contains("hush"), "{exit:?}");
    }
}
