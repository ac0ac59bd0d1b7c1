//! A file as people save it gives the result of the clean file, or a message with the option that settles it.

use crate::harness::packing::{gzip, latin1, utf16, zstd};
use crate::harness::{Exit, Sandbox};

const HEADER: &str = "order_id,customer,amount,zip,placed_at\n";
const ROWS: &str = "1,Ada Müller,1234.50,01234,2026-03-01 13:05:00\n2,Bo,-7.25,10115,2026-02-11 00:10:00\n";
const COLUMNS: &str = "order_id INT, customer STRING, amount DECIMAL(9, 2), zip STRING, placed_at TIMESTAMP(3)";
const OBJECTS: [&str; 2] = [
    r#"{"order_id":1,"customer":"Ada Müller","amount":1234.50,"zip":"01234","placed_at":"2026-03-01 13:05:00"}"#,
    r#"{"order_id":2,"customer":"Bo","amount":-7.25,"zip":"10115","placed_at":"2026-02-11T00:10:00"}"#,
];
/// It fails unless numbers and timestamps have their types.
const SELECT: &str = "SELECT order_id + 0 AS order_id, customer, ABS(amount) * SIGN(CAST(amount AS INT)) AS amount, zip, \
                      placed_at + INTERVAL '0' DAY AS placed_at FROM";

fn clean() -> String {
    [HEADER, ROWS].concat()
}

fn json_lines() -> String {
    OBJECTS.join("\n") + "\n"
}

struct Form {
    sandbox: Sandbox,
    name: &'static str,
}

fn form(name: &'static str, contents: impl AsRef<[u8]>) -> Form {
    let sandbox = Sandbox::new("");
    sandbox.write(name, contents);
    Form { sandbox, name }
}

fn csv(contents: impl AsRef<[u8]>) -> Form {
    form("orders.csv", contents)
}

impl Form {
    fn inferred(&self, options: &str) -> Exit {
        let with = if options.is_empty() { String::new() } else { format!("WITH ({options})") };
        self.sandbox.query(&format!("{SELECT} '{}' {with}", self.name))
    }

    fn declared(&self, options: &str) -> Exit {
        let (name, comma) = (self.name, if options.is_empty() { "" } else { "," });
        let format = if name.contains(".json") { "json" } else { "csv" };
        self.sandbox.query(&format!(
            "CREATE TABLE t ({COLUMNS}) WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = '{format}'{comma} {options});
             {SELECT} t"
        ))
    }

    #[track_caller]
    fn is_clean_with(&self, options: &str) {
        is_clean(self.inferred(options));
        is_clean(self.declared(options));
    }

    #[track_caller]
    fn is_clean(&self) {
        self.is_clean_with("");
    }

    /// Both kinds of table stop and name the option, which then settles it.
    #[track_caller]
    fn needs(&self, key: &str, value: &str) {
        self.inferred("").code(2).says(&[self.name, key]);
        self.declared_needs(key, value);
    }

    /// The whole file proves what the option would say, and a declared table does not look ahead.
    #[track_caller]
    fn proves(&self, key: &str, value: &str) {
        is_clean(self.inferred(""));
        self.declared_needs(key, value);
    }

    #[track_caller]
    fn declared_needs(&self, key: &str, value: &str) {
        self.declared("").code(1).says(&[self.name, key]);
        self.is_clean_with(&format!("'{key}' = '{value}'"));
    }
}

#[track_caller]
fn is_clean(exit: Exit) {
    assert_eq!(exit.code(0).stdout, clean());
}

/// The clean file, with its two timestamps spelt otherwise.
fn with_times(first: &str, second: &str) -> Form {
    csv(clean().replace("2026-03-01 13:05:00", first).replace("2026-02-11 00:10:00", second))
}

#[test]
fn a_header() {
    csv(clean()).is_clean();
}

#[test]
fn no_header() {
    is_clean(csv(ROWS).declared(""));
    let all = csv(ROWS).sandbox.query("SELECT * FROM 'orders.csv'").code(0);
    assert_eq!(all.stdout, format!("column1,column2,column3,column4,column5\n{ROWS}"));
}

#[test]
fn a_header_in_another_order_case_and_spacing() {
    csv("Placed At, ZIP ,note,AMOUNT,Customer,Order-ID\n\
         2026-03-01 13:05:00,01234,x,1234.50,Ada Müller,1\n2026-02-11 00:10:00,10115,y,-7.25,Bo,2\n")
    .is_clean();
}

#[test]
fn a_header_with_other_names() {
    let form = csv(format!("order_id,customer,amount,PLZ,Zeit\n{ROWS}"));
    form.declared("").code(1).says(&["line 1 looks like a header, but does not name zip, placed_at", "'csv.header'"]);
    is_clean(form.declared("'csv.header' = 'ignore'"));
    csv(format!("Nr,Kunde,Betrag,PLZ,Zeit\n{ROWS}")).declared("").code(1).says(&["set 'csv.header' to 'ignore'"]);
    let words = "CREATE TABLE t (name STRING, city STRING) WITH ('connector' = 'filesystem', 'path' = 'orders.csv', 'format' = 'csv');
                 SELECT * FROM t";
    csv("Name,Ort\nAda,Ulm\n").sandbox.query(words).code(0).says(&["warning: table t: a file starts with words"]);
    assert!(!csv("Ada,Ulm\n").sandbox.query(words).code(0).stderr.contains("warning"));
}

#[test]
fn title_rows() {
    for title in ["Orders\n\n", "Orders,,,,\nExported,2026-03-05,,,\n,,,,\n", "sep=,\n"] {
        let form = csv(title.to_owned() + &clean());
        form.is_clean();
        form.inferred("").says(&["warning: table 'orders.csv': the header is on line"]);
    }
}

#[test]
fn title_rows_and_no_header() {
    let form = csv(format!("Orders\n{ROWS}"));
    form.inferred("").code(2).says(&["'csv.skip-lines'"]);
    form.declared("").code(1).says(&["line 1", "expected 5 fields, found 1"]);
    is_clean(form.declared("'csv.skip-lines' = '1'"));
}

#[test]
fn empty_lines() {
    csv(clean().replace('\n', "\n\n  \n")).is_clean();
}

#[test]
fn rows_of_bare_delimiters() {
    let form = csv(clean() + ",,,,\n,,,,\n");
    is_clean(form.inferred(""));
    form.declared("").code(0).says(&["2 of its rows are only delimiters", "'csv.skip-empty-rows'"]);
    is_clean(form.declared("'csv.skip-empty-rows' = 'true'"));
}

#[test]
fn a_delimiter_after_each_row() {
    csv(clean().replace('\n', ",\n")).is_clean();
}

#[test]
fn semicolons_tabs_and_bars() {
    for delimiter in [";", "\t", "|"] {
        csv(clean().replace(',', delimiter)).is_clean();
    }
    csv(ROWS.replace(',', ";")).declared("").code(1).says(&["'csv.field-delimiter' is ','"]);
}

#[test]
fn spaces_after_commas() {
    csv(clean().replace(',', ", ")).is_clean();
}

#[test]
fn decimal_commas() {
    let german = clean().replace(',', ";").replace('.', ",");
    csv(&german).proves("csv.decimal-separator", ",");
    csv(german.replace("1234,", "1.234,")).proves("csv.decimal-separator", ",");
}

#[test]
fn thousands_commas() {
    csv(clean().replace("1234.50", "\"1,234.50\"")).proves("csv.decimal-separator", ".");
}

#[test]
fn a_point_that_may_part_thousands() {
    let form = csv(clean().replace(',', ";").replace("1234.50", "1.000").replace("-7.25", "7"));
    form.inferred("").code(2).says(&["'1.000'", "'csv.decimal-separator'"]);
    form.declared("").code(1).says(&["'1.000' is ambiguous", "'csv.decimal-separator'"]);
    form.inferred("'csv.decimal-separator' = ','").prints(&["Müller,1000,"]);
}

#[test]
fn quotes_around_everything() {
    let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
    csv(clean().lines().map(quoted).collect::<String>()).is_clean();
}

#[test]
fn quoted_newlines() {
    let text = clean().replace("Ada Müller", "\"Ada\r\n\"\"M\"\",\n\"");
    let form = csv(text.replace("order_id", "\"Order\nID\""));
    assert_eq!([form.inferred("").stdout, form.declared("").stdout], [text.clone(), text]);
}

#[test]
fn crlf_a_byte_order_mark_and_no_final_newline() {
    for (name, text) in [("orders.csv", clean()), ("orders.jsonl", json_lines())] {
        for text in [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.trim_end().to_owned()] {
            form(name, text).is_clean();
        }
    }
}

#[test]
fn other_encodings() {
    csv(latin1(&clean())).needs("csv.encoding", "windows-1252");
    csv(utf16(&clean().replace(',', "\t"))).needs("csv.encoding", "utf-16le");
    form("orders.jsonl", utf16(&json_lines())).needs("json.encoding", "utf-16le");
}

#[test]
fn iso_timestamps_with_and_without_a_zone() {
    with_times("2026-03-01T13:05", "2026-02-11T00:10:00.000").is_clean();
    let zoned = with_times("2026-03-01T13:05:00Z", "2026-02-11 05:40:00+05:30");
    is_clean(zoned.declared(""));
    assert_eq!(zoned.inferred("").code(0).stdout, clean().replace(":00\n", ":00Z\n"));
}

#[test]
fn epoch_numbers() {
    with_times("1772370300", "1770768600.0").declared("").code(1).says(&["'csv.epoch-unit'"]);
    for (unit, zeros) in [("s", ".0"), ("ms", "000"), ("us", "000000"), ("ns", "000000000")] {
        let form = with_times(&format!("1772370300{zeros}"), &format!("1770768600{zeros}"));
        is_clean(form.declared(&format!("'csv.epoch-unit' = '{unit}'")));
    }
    let millis = form("orders.jsonl", json_lines().replace("\"2026-03-01 13:05:00\"", "1772370300000"));
    is_clean(millis.declared("'json.epoch-unit' = 'ms'"));
    millis.declared("'json.epoch-unit' = 's'").code(1).says(&["outside the years 0 to 9999"]);
}

#[test]
fn the_order_of_day_and_month_is_never_guessed() {
    with_times("01.03.2026 13:05", "11.02.2026 00:10").needs("csv.date-order", "DMY");
    with_times("3/1/2026 1:05 PM", "2/11/2026 12:10:00 AM").needs("csv.date-order", "MDY");
    with_times("2026/03/01 13:05", "2026/02/11 00:10").proves("csv.date-order", "YMD");
    with_times("01/03/2026", "13/02/2026").inferred("").code(0).prints(&["2026-03-01", "2026-02-13"]);
    with_times("01/03/2026", "02/13/2026").inferred("").code(0).prints(&["2026-01-03", "2026-02-13"]);
}

#[test]
fn gzip_and_zstd() {
    form("orders.csv.gz", gzip(clean())).is_clean();
    form("orders.csv.zst", zstd(clean())).is_clean();
    form("orders.jsonl.gz", [gzip(format!("{}\n", OBJECTS[0])), gzip(OBJECTS[1])].concat()).is_clean();
    form("orders.csv.GZ", gzip(latin1(&clean()))).needs("csv.encoding", "latin1");
}

#[test]
fn a_json_array() {
    let array = format!("[{}]", OBJECTS.join(","));
    form("orders.json", &array).is_clean();
    form(
        "orders.json",
        format!("{:#}\n", serde_json::from_str::<serde_json::Value>(&array).unwrap()).replace('\n', "\r\n"),
    )
    .is_clean();
    form("orders.json.zst", zstd(array)).is_clean();
}

#[test]
fn json_objects_over_several_lines() {
    form("orders.json", json_lines().replace('{', "{\n  ").replace(",\"", ",\n  \"")).is_clean();
}

#[test]
fn missing_and_extra_json_fields() {
    form("orders.jsonl", json_lines().replace("\"zip\":\"10115\"", "\"more\":[{}],\"zip\":\"10115\"")).is_clean();
    let form = form("orders.jsonl", json_lines().replace("\"zip\":\"01234\",", ""));
    for exit in [form.inferred(""), form.declared("")] {
        assert!(exit.stdout == clean().replace("01234", "") && !exit.stderr.contains("warning"), "{exit:?}");
    }
}

#[test]
fn a_declared_column_that_is_in_no_row() {
    let misspelt = form("orders.jsonl", json_lines().replace("customer", "Customers"));
    misspelt.declared("").code(0).says(&["warning: table t: ", "column `customer`; did you mean `Customers`?"]);
    let null = form("orders.jsonl", json_lines().replace("\"01234\"", "null").replace("\"10115\"", "null"));
    assert!(!null.declared("").code(0).stderr.contains("warning"));
}

#[test]
fn a_workbook() {
    let form = csv(b"PK\x03\x04\x14\x00");
    form.inferred("").code(2).says(&["save the sheet as CSV"]);
    form.declared("").code(1).says(&["save the sheet as CSV"]);
}
