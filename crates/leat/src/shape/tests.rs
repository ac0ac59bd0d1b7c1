#![allow(dead_code, reason = "the types are only traced")]

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::*;
use crate::Timestamp;

#[derive(Deserialize)]
enum Tree {
    Leaf,
    Named { name: String },
    Branches(Vec<Tree>),
}

#[test]
fn a_field_that_checks_its_input_or_recurs_hides_no_other() {
    #[derive(Deserialize)]
    struct Visit {
        from: IpAddr,
        at: Timestamp,
        tree: Tree,
        counts: BTreeMap<String, (u8, Option<f64>)>,
    }
    assert_eq!(
        Shape::of::<Visit>().to_string(),
        "struct { from: string, at: timestamp, tree: enum { Leaf: unit, Named: struct { name: string }, \
         Branches: [a type with no fixed structure] }, counts: Map<string, (u8, Option<f64>)> }"
    );
}

#[test]
fn stored_records_fit_only_a_type_that_reads_all_of_them() {
    #[derive(Deserialize)]
    struct Before {
        count: u64,
    }
    #[derive(Deserialize)]
    struct Defaults {
        #[serde(default)]
        sum: i64,
        note: Option<String>,
        count: u64,
    }
    #[derive(Deserialize)]
    struct NoDefault {
        count: u64,
        sum: i64,
    }
    #[derive(Deserialize)]
    struct Retyped {
        count: String,
    }
    let before = Shape::of::<Vec<Before>>();
    let verdict = |now: Shape| now.can_read(&before).err().unwrap_or_default();
    assert_eq!(verdict(Shape::of::<Vec<Defaults>>()), "");
    assert_eq!(verdict(Shape::of::<Vec<NoDefault>>()), "the new field `sum` has no default");
    assert_eq!(verdict(Shape::of::<Vec<Retyped>>()), "in `count`, it was u64, and is now string");
    assert_eq!(before.can_read(&Shape::of::<Vec<Defaults>>()).unwrap_err(), "`sum` is gone");
}
