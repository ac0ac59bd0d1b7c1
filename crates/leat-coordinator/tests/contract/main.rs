//! What every coordinator must do, against real servers.

// Clippy does not count a test binary's helper functions as tests.
#![allow(clippy::unwrap_used)]

mod members;
mod outages;
mod postgres;
mod records;
mod site;
mod sqlite;
mod urls;
mod zookeeper;

/// Runs each function, which takes a `Site`, as a test on each of the coordinators named.
macro_rules! on {
    ([$($kind:ident),*] $tests:tt) => { $(crate::on!($kind $tests);)* };
    ($kind:ident [$($test:ident),* $(,)?]) => {
        mod $kind {
            $(#[test]
            fn $test() {
                super::$test(crate::site::Site::$kind());
            })*
        }
    };
}
use on;
