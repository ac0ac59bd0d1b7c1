use std::sync::Arc;

use arrow::array::*;
use arrow::compute::SortOptions;
use arrow::datatypes::{Field, Int32Type};
use leat_testbed::fuzz::{fuzz, mutate};
use rand::prelude::*;

use super::*;

fn samples() -> Vec<ArrayRef> {
    let long = "é".repeat(200);
    let text = StringViewArray::from(vec![Some("b"), None, Some(""), Some("a\0"), Some("a"), Some(long.as_str())]);
    let bytes =
        BinaryViewArray::from(vec![Some(&b"\0\xff"[..]), Some(b"\0"), None, Some(b""), Some(b"\0\0"), Some(b"\xff")]);
    let lists = [
        Some(vec![Some(1), None]),
        None,
        Some(vec![]),
        Some(vec![Some(1)]),
        Some(vec![Some(-1), Some(0)]),
        Some(vec![Some(256)]),
    ];
    let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
    let text: ArrayRef = Arc::new(text);
    let fields =
        vec![Field::new("t", text.data_type().clone(), true), Field::new("l", lists.data_type().clone(), true)];
    let valid = Some(vec![true, true, false, true, true, true].into());
    vec![
        Arc::new(Int64Array::from(vec![Some(0), Some(-1), None, Some(i64::MAX), Some(i64::MIN), Some(256)])),
        Arc::new(Int8Array::from(vec![Some(0), Some(-128), None, Some(127)])),
        Arc::new(Float64Array::from(vec![
            Some(0.0),
            Some(-1.5),
            None,
            Some(f64::NAN),
            Some(f64::NEG_INFINITY),
            Some(-2.0),
        ])),
        Arc::new(Float32Array::from(vec![Some(1.0), Some(-1.5), None, Some(f32::INFINITY)])),
        Arc::new(Decimal128Array::from(vec![Some(-5), Some(10_i128.pow(30)), None])),
        Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
        Arc::new(TimestampMillisecondArray::from(vec![Some(5), None, Some(-5)]).with_timezone("+00:00")),
        Arc::new(bytes),
        Arc::new(StructArray::new(fields.into(), vec![text.clone(), lists.clone()], valid)),
        lists.slice(1, 5),
        text,
    ]
}

fn orders() -> impl Iterator<Item = (bool, bool)> {
    [(false, false), (false, true), (true, false), (true, true)].into_iter()
}

fn every_type() -> Vec<ArrayRef> {
    let mut map = MapBuilder::new(None, StringViewBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_null();
    [true, false, true].into_iter().for_each(|valid| map.append(valid).unwrap());
    [samples(), vec![Arc::new(map.finish()), Arc::new(NullArray::new(2))]].concat()
}

fn every_order() -> Vec<Order> {
    orders().map(|(descending, nulls_first)| Order::Sorted { descending, nulls_first }).chain([Order::Plain]).collect()
}

#[test]
fn mutated_rows_are_decoded_or_refused() {
    let (columns, orders, mut refused) = (every_type(), every_order(), 0);
    fuzz(10_000, |random| {
        let column = columns.choose(random).unwrap();
        let codec = Codec::new([(); 2].map(|()| (column.data_type().clone(), *orders.choose(random).unwrap())));
        let rows = codec.encode(&[column.clone(), column.clone()], column.len()).unwrap();
        let (mut rows, at) = (Vec::from_iter(rows.iter().map(<[u8]>::to_vec)), random.random_range(0..rows.len()));
        rows[at] = mutate(random, &rows[at], &[&[0], &[1], &[2], &[255], &[255; 5]]);
        match codec.decode(rows.iter().map(Vec::as_slice).collect()) {
            Ok(decoded) => assert!(decoded.iter().all(|decoded| decoded.len() == rows.len())),
            Err(_) => refused += 1,
        }
    });
    assert!(refused > 500, "only {refused} were refused");
}

#[test]
fn every_type_comes_back_as_it_was() {
    for order in every_order() {
        for column in every_type() {
            let twice = [column.clone(), column.clone()];
            let codec = Codec::uniform(twice.iter().map(|column| column.data_type().clone()), order);
            assert_eq!(codec.decode(codec.encode(&twice, column.len()).unwrap()).unwrap(), twice, "{order:?}");
        }
    }
}

#[test]
fn sorted_bytes_compare_as_values_do() {
    for (descending, nulls_first) in orders() {
        // Arrow moves the NULLs inside nested values with those outside; we keep them lowest.
        for column in
            samples().into_iter().filter(|column| !column.data_type().is_nested() || descending != nulls_first)
        {
            let codec = Codec::uniform([column.data_type().clone()], Order::Sorted { descending, nulls_first });
            let rows = codec.encode(std::slice::from_ref(&column), column.len()).unwrap();
            let compare = make_comparator(&column, &column, SortOptions { descending, nulls_first }).unwrap();
            for (a, b) in (0..rows.len()).flat_map(|a| (0..rows.len()).map(move |b| (a, b))) {
                assert_eq!(rows.get(a).cmp(rows.get(b)), compare(a, b), "{column:?} rows {a} and {b}");
            }
        }
    }
}

#[test]
fn equal_floats_are_one_key() {
    let column: ArrayRef = Arc::new(Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN]));
    let rows = Codec::uniform([DataType::Float64], Order::ASCENDING).encode(&[column], 4).unwrap();
    assert_eq!((rows.get(0), rows.get(2)), (rows.get(1), rows.get(3)));
}

#[test]
fn the_stored_form_of_a_key_is_fixed() {
    let columns: [ArrayRef; 2] = [Arc::new(Int32Array::from(vec![7])), Arc::new(StringViewArray::from(vec!["ab"]))];
    let rows = Codec::uniform([DataType::Int32, DataType::Utf8View], Order::ASCENDING).encode(&columns, 1).unwrap();
    assert_eq!(rows.get(0), b"\x01\x80\0\0\x07\x01bc\0");
    assert_eq!(key_group(rows.get(0)), 372);
}

#[test]
fn keys_compare_as_slices_do() {
    let keys: Vec<Vec<u8>> =
        (0..20).flat_map(|len| (0..=len).map(move |one| (0..len).map(|at| u8::from(at == one)).collect())).collect();
    for (a, b) in keys.iter().flat_map(|a| keys.iter().map(move |b| (a, b))) {
        assert_eq!((compare(a, b), equal(a, b)), (a.cmp(b), a == b), "{a:?} and {b:?}");
    }
}
