//! Floats, as Java prints them.

use std::fmt::{UpperExp, Write};

/// Writes the shortest text that reads back as this `f32` or `f64`: `1.0`, `0.001`, `1.5E7`, `NaN`, `-Infinity`.
pub fn write_float<F: ryu::Float + UpperExp + Into<f64>>(out: &mut String, value: F) {
    let wide: f64 = value.into();
    if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        out.push_str(ryu::Buffer::new().format_finite(value));
    } else if wide.is_nan() {
        out.push_str("NaN");
    } else if wide.is_infinite() {
        out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else {
        let after_first_digit = out.len() + usize::from(wide < 0.0) + 1;
        _ = write!(out, "{value:E}");
        if out[after_first_digit..].starts_with('E') {
            out.insert_str(after_first_digit, ".0");
        }
    }
}
