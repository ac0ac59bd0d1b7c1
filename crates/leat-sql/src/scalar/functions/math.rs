//! Functions of doubles. Outside its domain each gives NaN or an infinity, as IEEE 754 says.

use std::f64::consts;

use super::Table;
use crate::scalar::parameter::{Double, Optional};

pub(super) const FUNCTIONS: Table = &[
    ("pi", |call| call.map((), |()| consts::PI)),
    ("e", |call| call.map((), |()| consts::E)),
    ("power", |call| call.map((Double, Double), |(base, exponent)| base.powf(exponent))),
    ("sqrt", |call| call.map(Double, f64::sqrt)),
    ("exp", |call| call.map(Double, f64::exp)),
    ("ln", |call| call.map(Double, f64::ln)),
    ("log2", |call| call.map(Double, f64::log2)),
    ("log10", |call| call.map(Double, f64::log10)),
    ("log", |call| call.map((Double, Optional(Double)), |(first, x)| x.map_or(first.ln(), |x| x.ln() / first.ln()))),
    ("sin", |call| call.map(Double, f64::sin)),
    ("cos", |call| call.map(Double, f64::cos)),
    ("tan", |call| call.map(Double, f64::tan)),
    ("cot", |call| call.map(Double, |angle| angle.tan().recip())),
    ("asin", |call| call.map(Double, f64::asin)),
    ("acos", |call| call.map(Double, f64::acos)),
    ("atan", |call| call.map(Double, f64::atan)),
    ("atan2", |call| call.map((Double, Double), |(y, x)| y.atan2(x))),
    ("sinh", |call| call.map(Double, f64::sinh)),
    ("cosh", |call| call.map(Double, f64::cosh)),
    ("tanh", |call| call.map(Double, f64::tanh)),
    ("degrees", |call| call.map(Double, f64::to_degrees)),
    ("radians", |call| call.map(Double, f64::to_radians)),
];
