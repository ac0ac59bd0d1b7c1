//! What only ZooKeeper does.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;

use leat_coordinator::connect;
use leat_core::ErrorKind::{Corrupt, Invalid, Unavailable};
use leat_testbed::{Certificates, Port, Server, ZooKeeper, wait_until};
use zookeeper_client::{Acls, Client, CreateMode, Error};

use crate::site::{LONG, Worker, commit, eventually, fails, noise, open, put, values};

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

    tokio::runtime::Runtime::new().unwrap().block_on(async {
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
fn stray_entries_in_the_index_change_no_read() {
    let server = ZooKeeper::start();
    let handle = open(&server.url(), LONG);
    let old = commit(&handle, &[put("a", None, "1")]);
    assert_eq!(values(&handle, ""), ["1"]);
    commit(&handle, &[put("a", old, "2")]);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = Client::connect(&format!("127.0.0.1:{}", server.port())).await.unwrap();
        for entry in [format!("a@{}", old.unwrap()), "b@7".to_owned()] {
            let options = CreateMode::Persistent.with_acls(Acls::anyone_all());
            client.create(&format!("/leat/index/1/{entry}"), &[], &options).await.unwrap();
        }
    });
    assert_eq!(values(&handle, ""), ["2"]);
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

/// Each writer counts in `n/total` and in a record of its own, so at any one moment they agree.
#[test]
fn an_ensemble_that_loses_its_leader_loses_no_update_and_no_member() {
    let mut servers = ZooKeeper::start_ensemble();
    let hosts: Vec<_> = servers.iter().map(|server| format!("127.0.0.1:{}", server.port())).collect();
    let (url, done) = (format!("zk://{}/job", hosts.join(",")), AtomicBool::new(false));
    let handle = open(&url, LONG);
    let _membership = handle.join("a").unwrap();
    commit(&handle, &["n/0", "n/1", "n/2", "n/total"].map(|key| put(key, None, "0")));
    let total = || values(&handle, "n/total")[0].parse::<u32>().unwrap();

    let confirmed = AtomicU32::new(0);
    let write = |writer: usize| {
        let (handle, mut at_least) = (open(&url, LONG), [0, 0]);
        while !done.load(SeqCst) {
            let records = eventually(|| handle.read("n/"));
            let counts: Vec<u32> = records.iter().map(|record| record.value.parse().unwrap()).collect();
            assert!(
                counts[..3].iter().sum::<u32>() == counts[3]
                    && counts[writer] >= at_least[0]
                    && counts[3] >= at_least[1]
            );
            let next = |n: usize| put(&records[n].key, Some(records[n].version), &(counts[n] + 1).to_string());
            let swapped =
                handle.swap(&[next(writer), next(3)]).inspect_err(|error| assert_eq!(error.kind(), Unavailable));
            let won = u32::from(matches!(swapped, Ok(Some(_))));
            confirmed.fetch_add(won, SeqCst);
            at_least = [writer, 3].map(|n| counts[n] + won);
        }
    };
    thread::scope(|scope| {
        (0..3).for_each(|writer| drop(scope.spawn(move || write(writer))));
        let failures = scope.spawn(|| {
            for _ in 0..2 {
                let leader = servers.iter_mut().find(|server| server.is_leader()).unwrap();
                leader.kill();
                let before = total();
                wait_until("swaps go on", || total() > before + 20);
                assert_eq!(eventually(|| handle.members()), ["a"]);
                leader.restart();
            }
        });
        let outcome = failures.join();
        done.store(true, SeqCst);
        outcome.unwrap();
    });
    wait_until("every confirmed swap is counted", || total() >= confirmed.load(SeqCst));
}
