//! A damaged script is planned, or refused as a wrong script. The planner never panics or hangs.

use leat_core::ErrorKind;
use leat_testbed::fuzz::{fuzz, mutate};
use rand::prelude::*;

use crate::{TABLES, plan, plan_script};

/// Spaces set the words apart.
const SCRIPTS: [&str; 16] = [
    "SELECT channel , COUNT ( DISTINCT auction ) FILTER ( WHERE price > 1 ) FROM bid GROUP BY channel HAVING SUM ( price ) > 2.5",
    "SELECT window_start , MAX ( price ) FROM TABLE ( HOP ( TABLE bid , DESCRIPTOR ( ts ) , INTERVAL '2' SECOND , INTERVAL '1' MINUTE ) ) GROUP BY window_start , window_end",
    "SET 'table.local-time-zone' = 'Asia/Tokyo' ; SELECT window_time , COUNT ( * ) FROM TUMBLE ( TABLE bid , DESCRIPTOR ( pt ) , INTERVAL '1' DAY ) GROUP BY window_time",
    "SELECT auction , SESSION_START ( ts , INTERVAL '5' SECOND ) FROM bid GROUP BY auction , SESSION ( ts , INTERVAL '5' SECOND )",
    "SELECT b . * , seller FROM bid b LEFT JOIN auction a ON auction = id AND b . ts BETWEEN a . ts AND a . ts + INTERVAL '1' HOUR",
    "SELECT label FROM bid JOIN labels FOR SYSTEM_TIME AS OF pt ON id = auction",
    "SELECT * FROM ( SELECT * , ROW_NUMBER ( ) OVER ( PARTITION BY auction ORDER BY price DESC ) AS n FROM bid ) WHERE n <= 3",
    "SELECT AVG ( amount ) OVER ( ORDER BY ts ROWS BETWEEN 2 PRECEDING AND CURRENT ROW ) , LAG ( id , 1 ) OVER ( ORDER BY ts ) FROM past",
    "SELECT id FROM past p WHERE EXISTS ( SELECT 1 FROM labels WHERE id = p . id ) OR amount NOT IN ( SELECT MAX ( id ) FROM labels )",
    "WITH v ( x ) AS ( SELECT id FROM past UNION SELECT id FROM labels ) SELECT x FROM v EXCEPT VALUES ( 1 ) , ( NULL ) ORDER BY 1 LIMIT 2 OFFSET 1",
    "SELECT tag , tags [ 1 ] , ROW ( 1 , 'x' ) , MAP [ 'k' , price ] FROM bid CROSS JOIN UNNEST ( tags ) WITH ORDINALITY AS t ( tag , n )",
    "SELECT CASE WHEN label LIKE 'a%' THEN CAST ( id AS DECIMAL ( 10 , 2 ) ) ELSE - 1e3 END , SUBSTRING ( label FROM 2 ) || 'x' IS NULL FROM labels",
    "SELECT id , amount , GROUPING ( id ) FROM past FULL JOIN labels USING ( id ) GROUP BY ROLLUP ( id , amount )",
    "SELECT EXTRACT ( YEAR FROM ts ) , FLOOR ( ts TO HOUR ) , TIMESTAMPDIFF ( DAY , ts , DATE '2026-03-01' ) , JSON_VALUE ( '{}' , '$.a' RETURNING INT ) FROM past",
    "CREATE TABLE t ( a ROW < b ARRAY < INT > > NOT NULL , c AS a . b , f STRING METADATA FROM 'file.name' VIRTUAL , d INT , PRIMARY KEY ( d ) NOT ENFORCED ) PARTITIONED BY ( d ) WITH ( 'connector' = 'filesystem' , 'path' = 't' , 'format' = 'json' ) ; SELECT * FROM t",
    "CREATE VIEW v AS SELECT id , total FROM changes ; EXECUTE STATEMENT SET BEGIN INSERT INTO counts ( n , id ) SELECT auction , price FROM bid ; END",
];

/// Swaps whole words, which gets past the parser more often than damaged bytes do.
fn reworded(random: &mut StdRng, script: &str) -> String {
    let mut words: Vec<_> = script.split(' ').collect();
    for _ in 0..random.random_range(1..=2) {
        let other: Vec<_> = [script, SCRIPTS.choose(random).unwrap()].choose(random).unwrap().split(' ').collect();
        let (at, from) = (random.random_range(0..words.len()), random.random_range(0..other.len()));
        let [taken, given] = [(); 2].map(|()| *[0, 1, 1, 1, 1, 2, 4].choose(random).unwrap());
        words.splice(at..words.len().min(at + taken), other[from..].iter().copied().take(given));
    }
    words.join(" ")
}

#[test]
fn damaged_scripts() {
    SCRIPTS.iter().for_each(|script| drop(plan(script)));
    let extremes =
        [" NULL ", " 9223372036854775807 ", " 0 ", " -1 ", "''", "/*+", "--", "`", "é", " * "].map(str::as_bytes);
    fuzz(1000, |random| {
        let script = SCRIPTS.choose(random).unwrap();
        let damaged = match random.random_ratio(1, 4) {
            true => String::from_utf8_lossy(&mutate(random, script.as_bytes(), &extremes)).into_owned(),
            false => reworded(random, script),
        };
        if let Err(error) = plan_script(&format!("{TABLES}\n{damaged}")) {
            assert!(
                error.kind() == ErrorKind::Invalid && !error.to_string().contains("DataFusion"),
                "{damaged}\n{error}"
            );
        }
    });
}
