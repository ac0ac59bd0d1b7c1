//! Damaged patterns, paths and texts give a value or an error, never a panic or a hang.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use leat_testbed::fuzz::{fuzz, mutate};

use super::{compile, parse};
use crate::scalar::Scalars;

/// Calls of a text `a` and a pattern `b`, with a good value of each and the words of the pattern's language.
const LANGUAGES: [(&[&str], [&str; 2], &str); 5] = [
    (
        &["TO_TIMESTAMP(a, b)", "UNIX_TIMESTAMP(a, b)", "DATE_FORMAT(TIMESTAMP '0001-03-01 00:04:05.6', b)"],
        ["Sun, 1 Mar 2026 at 03:04:05.678 PM +01:00", "EEE, d MMM yyyy 'at' hh:mm:ss.SSS a XXX"],
        "' '' yy yyyyyyyyyyyyyyyyyyyyy SSSSSSSSSSSS MMMM D Z X H [ é 99999999999999999999 -",
    ),
    (
        &["JSON_VALUE(a, b)", "JSON_QUERY(a, b)", "JSON_EXISTS(a, b)"],
        [r#"{"a": [{"b c": 1}, 2.5e3]}"#, "lax $.a[0]['b c']"],
        r#"$ . .. * [ ] [*] [-1] [99999999999999999999] ' " \ strict é {"#,
    ),
    (
        &["REGEXP(a, b)", "REGEXP_EXTRACT(a, b, 1)", "REGEXP_REPLACE(a, b, a)"],
        ["ab-12 $1 é", r"(?<n>\w+)[^\d&&[a-z]]\Q-\E?(\p{Digit}{1,2})\s"],
        r"\ \Q \E ( ) (?i) (?= [ ] [^ {9} {999} * ++ | \b \p{ \u00e9 \x{ $ ${ é",
    ),
    (
        &["a LIKE b ESCAPE '!'", "URL_DECODE(a)", "SPLIT_INDEX(a, b, 1)"],
        ["http://u@h:1/a%_?k=%41#f", "%a!%_%"],
        "% _ ! é ? & = : [",
    ),
    (
        &["CONVERT_TZ(a, b, 'UTC')", "CAST(a AS TIMESTAMP_LTZ(9))"],
        ["2026-03-29 02:30:00", "GMT+01:30"],
        "+ - : 99 é UTC Europe/Paris 0000 9999",
    ),
];

#[test]
fn damaged_patterns_and_texts() {
    let scalars = Scalars::new("Europe/Paris").unwrap();
    let columns = |texts: [&str; 2]| texts.map(|text| Arc::new(StringViewArray::from(vec![text])) as ArrayRef);
    for (calls, good, words) in LANGUAGES {
        let calls: Vec<_> =
            calls.iter().map(|call| compile(&scalars, &parse(call).unwrap(), &columns(good)).unwrap()).collect();
        let rows = |texts: [&str; 2]| RecordBatch::try_from_iter(["a", "b"].into_iter().zip(columns(texts))).unwrap();
        assert!(calls[0].0.evaluate(&rows(good)).unwrap().is_valid(0), "{}", calls[0].0);
        let words: Vec<_> = words.split(' ').map(str::as_bytes).collect();
        fuzz(300, |random| {
            let [text, pattern] =
                good.map(|good| String::from_utf8_lossy(&mutate(random, good.as_bytes(), &words)).into_owned());
            for texts in [[&*text, good[1]], [good[0], &*pattern], [&*text, &*pattern]] {
                for (call, _) in &calls {
                    let kind = call.evaluate(&rows(texts)).err().map(|error| error.kind());
                    assert!(matches!(kind, None | Some(leat_core::ErrorKind::Data)), "{call} of {texts:?}");
                }
            }
        });
    }
}
