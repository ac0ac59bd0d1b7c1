//! The store itself: its settings, its errors, and whose threads it needs.

use leat::{ErrorKind, Store};
use leat_testbed::minio::{BUCKET, KEY_ID, SECRET, variables};
use leat_testbed::{Minio, Relay, Server};

fn with(port: u16, url: &str, name: &'static str, value: &str) -> leat::Result<Store> {
    Store::s3_with(url, variables(port).into_iter().chain([(name, value.to_owned())]))
}

#[test]
fn refusals_name_the_file_and_no_secret() {
    let server = Minio::start();
    for (url, name, value, cause) in [
        (BUCKET, "AWS_SECRET_ACCESS_KEY", "wrong-secret", "403 Forbidden: SignatureDoesNotMatch"),
        (BUCKET, "AWS_ACCESS_KEY_ID", "wrong-key", "403 Forbidden: InvalidAccessKeyId"),
        (BUCKET, "AWS_SESSION_TOKEN", "wrong-token", "403 Forbidden"),
        ("s3://other", "AWS_REGION", "us-east-1", "404 Not Found: NoSuchBucket"),
    ] {
        let store = with(server.port(), url, name, value).unwrap();
        for error in [store.read("a/b").unwrap_err(), store.create("a/b", vec![]).unwrap_err()] {
            let text = format!("{error} {store:?}");
            assert!(text.contains(&format!("{url}/a/b: the store answers {cause}")), "{text}");
            assert!(["wrong-", KEY_ID, SECRET, "gave up", "<"].iter().all(|part| !text.contains(part)), "{text}");
        }
    }
}

#[test]
fn bad_settings_are_refused_without_being_shown() {
    let server = Minio::start();
    for (url, name, value, cause) in [
        (BUCKET, "AWS_ALLOW_HTTP", "false", "set AWS_ALLOW_HTTP=true"),
        (BUCKET, "AWS_ENDPOINT_URL", "hidden", "is not a URL"),
        (BUCKET, "AWS_SESSION_TOKEN", "hidden\n", "AWS_SESSION_TOKEN has a line break"),
        ("s3://key:hidden@leat/a", "AWS_REGION", "us-east-1", "keys go in the AWS_* environment variables"),
        ("s3://leat/a/../b", "AWS_REGION", "us-east-1", "'..' part"),
        ("s3:///a", "AWS_REGION", "us-east-1", "a bucket's name"),
    ] {
        let error = with(server.port(), url, name, value).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause) && !error.to_string().contains("hidden"), "{error}");
    }
}

#[test]
fn writes_can_be_repeated() {
    let server = Minio::start();
    let store = server.store("p");
    for contents in ["first", "second"] {
        store.create("k=a%2Fb é+/x", vec![contents.into()]).unwrap();
    }
    for _ in 0..2 {
        store.rename("k=a%2Fb é+/x", "k=a%2Fb é+/y").unwrap();
    }
    let files = server.store("").list("").unwrap();
    assert_eq!(files.iter().map(|file| &*file.name).collect::<Vec<_>>(), ["p/k=a%2Fb é+/y"]);
    assert_eq!(store.read("k=a%2Fb é+/y").unwrap().unwrap(), "first");
}

#[test]
fn a_large_file_goes_up_in_parts_and_comes_down_over_breaking_connections() {
    let server = Minio::start();
    let contents: Vec<u8> = (0..5_000_000u32).flat_map(u32::to_le_bytes).collect();
    server.store("").upload("large", contents.len() as u64, || &contents[..]).unwrap();

    let (relay, mut found) = (Relay::breaking_after(server.port(), 1 << 20), Vec::new());
    let store = Store::s3_with(BUCKET, variables(relay.port())).unwrap();
    let mut take = |piece: &[u8]| {
        found.extend_from_slice(piece);
        Ok(())
    };
    assert!(store.stream("large", &mut take).unwrap());
    assert!(found == contents);
    let (requests, downloaded) = relay.take_counts();
    assert!(requests >= 20 && downloaded < 2 * contents.len(), "{requests} requests, {downloaded} bytes");
}

#[test]
fn files_that_are_read_ahead_come_in_order_whatever_their_size() {
    let server = Minio::start();
    let store = server.store("");
    let size = |number: usize| (number != 30).then_some(if number == 20 { 3 << 20 } else { number });
    for (number, size) in (0..40).filter_map(|number| Some((number, size(number)?))) {
        store.create(&number.to_string(), vec![vec![0; size].into()]).unwrap();
    }
    let found = store.read_starts((0..40).map(|number| number.to_string()).collect(), 8 << 20);
    assert!(found.map(|bytes| bytes.unwrap().map(|bytes| bytes.len())).eq((0..40).map(size)));
}

/// The host's runtime has one thread, which the calls block, and no timers or sockets.
#[test]
fn stores_work_on_a_thread_of_a_host_s_runtime() {
    let (server, folder) = (Minio::start(), tempfile::tempdir().unwrap());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        for store in [server.store(""), Store::folder(folder.path()).unwrap()] {
            store.create("a", vec!["text".into()]).unwrap();
            // More steps than a task may take before it must yield.
            (0..200).for_each(|_| assert_eq!(store.read("a").unwrap().unwrap(), "text"));
        }
    });
}
