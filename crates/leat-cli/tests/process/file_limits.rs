//! Past a limit comes a clear refusal, within a cap on memory and on processor time.

use crate::harness::packing::{gzip, zstd};
use crate::harness::{Exit, Sandbox};

fn capped(sandbox: &Sandbox, script: &str) -> Exit {
    sandbox.capped(&["run", "--threads", "2", "-e", script])
}

fn declared(path: &str, format: &str) -> String {
    format!(
        "CREATE TABLE t (a STRING) WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}'); SELECT COUNT(a) FROM t"
    )
}

#[test]
fn a_record_that_never_ends_is_refused() {
    let sandbox = Sandbox::new("");
    // 16 GiB of one line, as a file with a hole and as a small zstd file.
    sandbox.write("a.json", "{\"a\":1}\n{\"a\":\"");
    std::fs::File::options().write(true).open(sandbox.path("a.json")).unwrap().set_len(16 << 30).unwrap();
    sandbox.write("a.json.zst", [zstd("{\"a\":1}\n{\"a\":\""), zstd(vec![b'x'; 16 << 20]).repeat(1024)].concat());
    for path in ["a.json", "a.json.zst"] {
        capped(&sandbox, &declared(path, "json"))
            .code(1)
            .says(&[path, "the record on line 2 does not end within 128 MiB"]);
        capped(&sandbox, &format!("SELECT * FROM '{path}'")).code(2).says(&["line 2 does not end within 128 MiB"]);
    }
}

#[test]
fn deep_nesting_is_refused_and_less_is_kept_as_text() {
    let (sandbox, nested) = (Sandbox::new(""), |depth| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth)));
    sandbox.write("lines.json", nested(1_000_000));
    sandbox.write("array.json.gz", gzip(format!("[{}]", nested(1_000_000))));
    for path in ["lines.json", "array.json.gz"] {
        capped(&sandbox, &declared(path, "json")).code(1).says(&["line 1", "it nests over 128 deep"]);
        capped(&sandbox, &format!("SELECT * FROM '{path}'")).code(2).says(&["it nests over 128 deep"]);
    }
    sandbox.write("lines.json", nested(128));
    capped(&sandbox, "SELECT * FROM 'lines.json'").code(0).prints(&[&"[".repeat(100)]);
}

#[test]
fn too_many_columns_to_infer_are_refused() {
    let sandbox = Sandbox::new("");
    sandbox.write("a.json", (0..50_000).map(|n| format!("{{\"k{n}\":1}}\n")).collect::<String>());
    capped(&sandbox, "SELECT * FROM 'a.json'").code(2).says(&["over 1000 keys"]);
    sandbox.write("a.csv", "a,".repeat(50_000) + "a\n");
    capped(&sandbox, "SELECT * FROM 'a.csv'").code(2).says(&["over 10000 columns"]);
}

#[test]
fn ten_thousand_small_files_need_few_descriptors() {
    let sandbox = Sandbox::new("");
    for n in 1..=10_000 {
        let text = format!("n\n{n}\n");
        if n % 10 == 0 {
            sandbox.write(&format!("in/{n}.csv.gz"), gzip(text))
        } else {
            sandbox.write(&format!("in/{n}.csv"), text)
        }
    }
    capped(&sandbox, "SELECT COUNT(*) AS files, SUM(n) AS total FROM 'in'")
        .code(0)
        .prints(&[r#"{"files":10000,"total":50005000}"#]);
}
