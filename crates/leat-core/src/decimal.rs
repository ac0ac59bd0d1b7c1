//! The arithmetic of decimals that SQL and the aggregates share.

use arrow::datatypes::i256;

/// The nearest quotient, and from halfway the one away from zero. `None` if it is too large. `divisor` is not zero.
#[inline]
pub fn divide_wide(dividend: i256, divisor: i256) -> Option<i128> {
    let quotient = dividend / divisor;
    // `%` would divide a second time.
    let remainder = dividend.wrapping_sub(quotient.wrapping_mul(divisor)).wrapping_abs();
    let rounds_away = remainder >= divisor.wrapping_abs() - remainder;
    (if rounds_away { quotient + dividend.signum() * divisor.signum() } else { quotient }).to_i128()
}
