use serde_json::{Value as Json, json};

use super::*;

/// Fills a template whose one parameter, `x`, has this type.
fn fill(mut template: Json, kind: &str, value: Json) -> Result<Definition> {
    (template["name"], template["parameters"]) = (json!("t"), json!([{"name": "x", "type": kind}]));
    let template: Template = serde_json::from_value(template).unwrap();
    template.check()?;
    template.fill(&[("x".to_owned(), value)].into())
}

fn sql(script: &str, kind: &str, value: impl Into<Json>) -> Result<String, String> {
    match fill(json!({"sql": script}), kind, value.into()).map_err(|error| error.to_string())? {
        Definition::Sql(filled) => Ok(filled),
        other => panic!("{other:?}"),
    }
}

fn command(words: &[&str], value: &str) -> Result<Vec<String>, String> {
    match fill(json!({"command": words}), "string", value.into()).map_err(|error| error.to_string())? {
        Definition::Command(filled) => Ok(filled),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, String>, words: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_value_becomes_one_literal_or_part_of_its_string() {
    assert_eq!(sql("SELECT {{x}}", "string", "a' OR 'b").unwrap(), "SELECT  'a'' OR ''b' ");
    assert_eq!(sql("SELECT 'é\r\n''{{ x }}/'", "string", "\\'{{x}}").unwrap(), "SELECT 'é\r\n''\\''{{x}}/'");
    assert_eq!(sql("SELECT 1-{{x}}", "integer", -5).unwrap(), "SELECT 1- (-5) ");
    assert_eq!(sql("SELECT 'a'{{x}}", "string", "b").unwrap(), "SELECT 'a' 'b' ");
    assert_eq!(sql("-- it's {{x}}\nSELECT {{x}}", "boolean", "true").unwrap(), "-- it's {{x}}\nSELECT  true ");
    assert_eq!(sql("SELECT '{\"a\":{\"b\":{{x}}}}'", "number", 1.5).unwrap(), "SELECT '{\"a\":{\"b\":1.5}}'");
}

#[test]
fn no_value_changes_the_strings_and_comments_of_a_script() {
    const SIGNS: [&str; 10] = ["'", "\\", "--", "/*", "*/", "\n", "`", "\"", "$", "{{x}}"];
    let script = "SELECT {{x}}, 'a{{x}}', '{{x}}{{x}}' /* c */ FROM `t`";
    let shape = |value: &str| {
        let quotations = leat_sql::quotations(&sql(script, "string", value).ok()?, "t").unwrap();
        Some(quotations.into_iter().map(|(_, kind)| kind).collect::<Vec<_>>())
    };
    for value in SIGNS.iter().flat_map(|a| SIGNS.iter().flat_map(move |b| SIGNS.map(|c| format!("{a}{b}{c}")))) {
        let reads_environment = value.repeat(2).contains("${");
        assert_eq!(shape(&value), shape("plain").filter(|_| !reads_environment), "{value:?}");
    }
}

#[test]
fn no_value_reads_the_environment() {
    for (script, value) in [("'{{x}}'", "${A}"), ("{{x}}", "${A}"), ("'${{x}}'", "{A}"), ("'{{x}}{A}'", "$")] {
        refused(sql(script, "string", value), "cannot make `${`");
    }
    refused(sql("'${{x}}{A}'", "string", ""), "cannot make `${`");
    refused(sql("'${A_{{x}}}'", "string", "B"), "name of an environment variable");
    assert_eq!(sql("'${A}/${{x}}{{x}}'", "string", "5$").unwrap(), "'${A}/$5$5$'");
}

#[test]
fn a_parameter_must_stand_where_it_is_a_value() {
    refused(sql("SELECT 1\nFROM `{{x}}`", "string", "t"), "line 2: {{x}} is in a quoted name");
    refused(sql("SELECT U&'{{x}}'", "string", "t"), "special string");
    refused(sql("SELECT 1 /*+ {{x}} */", "string", "t"), "never used");
    refused(sql("SELECT {{x}}, {{y}}", "string", "t"), "declares no parameter 'y'");
}

#[test]
fn values_are_checked() {
    refused(sql("{{x}}", "integer", "1 OR 1"), "is not an integer");
    refused(sql("{{x}}", "number", "NaN"), "is not a number");
    refused(sql("{{x}}", "boolean", "yes"), "true or false");
    refused(sql("{{x}}", "string", Json::Null), "must be a string");
    refused(sql(&"{{x}}".repeat(2000), "string", "a".repeat(1000)), "more than 1048576 bytes");
    let parameters = json!([{"name": "day", "pattern": r"\d+|today"}]);
    let template = json!({"name": "t", "sql": "{{day}}", "parameters": parameters});
    let template: Template = serde_json::from_value(template).unwrap();
    let fill = |arguments| template.fill(&serde_json::from_value(arguments).unwrap()).map_err(|e| e.to_string());
    fill(json!({"day": "today"})).unwrap();
    refused(fill(json!({"day": "1/../.."})), "does not match");
    refused(fill(json!({})), "`day`: it needs a value");
    refused(fill(json!({"dya": 1})), "did you mean `day`?");
}

#[test]
fn a_value_is_one_argument_and_never_the_program_its_code_or_an_option() {
    assert_eq!(command(&["/bin/echo", "-n", "a={{x}}"], "-b c; d").unwrap(), ["/bin/echo", "-n", "a=-b c; d"]);
    assert_eq!(command(&["/bin/sh", "-ec", "echo \"$1\"", "sh", "{{x}}"], "$(id)").unwrap()[4], "$(id)");
    assert_eq!(command(&["/usr/bin/python3.11", "job.py", "--day", "{{x}}"], "1").unwrap()[3], "1");
    assert_eq!(command(&["/bin/echo", "--", "{{x}}"], "-n").unwrap()[2], "-n");
    refused(command(&["/bin/echo", "{{x}}"], "-n"), "taken for an option");
    refused(command(&["echo", "{{x}}"], "a"), "absolute path");
    let programs: [&[&str]; 7] = [
        &["/bin/{{x}}"],
        &["/bin/sh", "-c", "echo {{x}}"],
        &["/bin/bash", "-o", "pipefail", "-c", "--", "echo {{x}}"],
        &["/bin/sh", "{{x}}"],
        &["/usr/bin/python3", "-c", "print('{{x}}')"],
        &["/usr/bin/env", "{{x}}"],
        &["/opt/wrapper", "bash", "-lc", "{{x}}"],
    ];
    for words in programs {
        refused(command(words, "a"), "could change what is run");
    }
}
