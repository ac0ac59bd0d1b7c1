//! Wrong URLs.

use std::time::Duration;

use leat_coordinator::connect;
use leat_core::ErrorKind::Invalid;
use leat_testbed::Port;

use crate::site::{LONG, fails};

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    let port = Port::reserve();
    for (url, cause) in [
        ("mysql://user:hidden@HOST/db", "starts with zk:// or postgres://"),
        ("password=hidden", "starts with zk:// or postgres://"),
        ("postgres://user:hidden", "a port must be a number"),
        ("postgres://user:hidden@/db", "a host is missing"),
        ("postgres://user:1/hidden@HOST/db", "%2F"),
        ("postgres://user:a@hidden@HOST/db?sslmod=require", "did you mean `sslmode`"),
        ("postgres://HOST/db?password=a&hidden", "NAME=VALUE"),
        ("postgres://HOST/db?password=a&hidden=b", "a parameter is unknown"),
        ("postgres://user:hidden@HOST/db?sslmode=on", "sslmode must be"),
        ("postgres://HOST/db?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("postgres://HOST/db?sslrootcert=absent.pem", "sslrootcert absent.pem"),
        ("postgres://HOST/db?sslrootcert=Cargo.toml", "no PEM certificate"),
        ("postgres://HOST/db?sslcert=a.pem", "go together"),
        ("postgres://HOST/db?job=a'b", "job must be"),
        ("zk://user:hidden@HOST", "needs the path"),
        ("zk://HOST/a//b", "needs the path"),
        ("zk://HOST,/a", "a host is missing"),
        ("zk://:hidden@HOST/a", "needs a user"),
        ("zk://HOST/a?sslmode=require", "disable or verify-full"),
    ] {
        let url = url.replace("HOST", &format!("127.0.0.1:{}", port.number));
        let error = fails(connect(&url, LONG), Invalid, cause);
        assert!(!error.to_string().contains("hidden"), "{error}");
    }
    fails(connect("zk://", Duration::ZERO), Invalid, "session timeout");
}
