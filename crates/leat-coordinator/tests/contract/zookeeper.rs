//! What only ZooKeeper does.

use leat_coordinator::connect;
use leat_core::ErrorKind::{Corrupt, Invalid, Unavailable};
use leat_testbed::{Certificates, Port, Server, ZooKeeper};
use zookeeper_client::{Client, Error};

use crate::site::{LONG, Worker, commit, fails, noise, open, put, values};

#[test]
fn a_login_guards_every_node() {
    let server = ZooKeeper::start();
    let host = format!("127.0.0.1:{}", server.port());
    let handle = open(&format!("zk://user:p%40ss@{host}/job"), LONG);
    assert_eq!(handle.describe(), format!("zk://{host}/job"));
    commit(&handle, &[put("a", None, "1")]);
    let _worker = Worker::start(&format!("zk://user@{host}/job"), &[("LEAT_ZOOKEEPER_PASSWORD", "p@ss")]);
    for login in ["", "user:hidden@"] {
        let message =
            fails(connect(&format!("zk://{login}{host}/job"), LONG), Invalid, "password is wrong").to_string();
        assert!(message.contains(&host) && !message.contains("hidden"), "{message}");
    }

    pollster::block_on(async {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _runtime = runtime.enter();
        let owner = Client::connector().with_auth("digest", b"user:p@ss").connect(&host).await.unwrap();
        let (guest, mut nodes) = (Client::connect(&host).await.unwrap(), vec!["/job".to_owned()]);
        while let Some(node) = nodes.pop() {
            assert_eq!(guest.get_data(&node).await, Err(Error::NoAuth), "{node}");
            nodes.extend(owner.list_children(&node).await.unwrap().iter().map(|child| format!("{node}/{child}")));
        }
        owner.set_data("/job/records/k-a", b"?", None).await.unwrap();
        fails(handle.read(""), Corrupt, "cannot read the record a");
        owner.set_data("/job/format", b"2", None).await.unwrap();
        fails(connect(&format!("zk://user:p%40ss@{host}/job"), LONG), Corrupt, "format version 2");
    });
}

#[test]
fn tls_checks_both_sides() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let server = ZooKeeper::start_with_tls(&certificates);
    let url = |trusted: &Certificates, own: &Certificates| {
        let [authority, certificate, key] =
            [trusted.authority(), own.certificate(), own.key()].map(|file| file.display().to_string());
        format!("{}?sslrootcert={authority}&sslcert={certificate}&sslkey={key}", server.url())
    };
    let right = url(&certificates, &certificates);
    commit(&open(&right, LONG), &[put("a", None, "1")]);
    fails(connect(&url(&strangers, &certificates), LONG), Invalid, "UnknownIssuer");
    fails(connect(&right.replace("127.0.0.1", "localhost"), LONG), Invalid, "not valid for name");
    fails(connect(&url(&certificates, &strangers), LONG), Invalid, "TLS with 127.0.0.1");
    fails(connect(&server.url(), LONG), Unavailable, "needs TLS");
}

#[test]
fn a_change_past_the_limit_is_refused_and_one_under_it_is_made() {
    let server = ZooKeeper::start();
    let handle = open(&server.url(), LONG);
    fails(
        handle.swap(&[put("a", None, ""), put("roster", None, &noise(1_500_000))]),
        Invalid,
        "the record roster takes",
    );
    assert!(values(&handle, "").is_empty());
    let large = noise(1_300_000);
    commit(&handle, &[put("a", None, &large)]);
    commit(&handle, &[put("b", None, &large)]);
    assert!(values(&handle, "") == [large.clone(), large]);
}

#[test]
fn a_host_that_is_down_is_passed_over() {
    let (server, closed) = (ZooKeeper::start(), Port::reserve());
    let url = server.url().replace("//", &format!("//127.0.0.1:{},", closed.number));
    for _ in 0..4 {
        assert_eq!(connect(&url, LONG).unwrap().read("").unwrap(), []);
    }
}
