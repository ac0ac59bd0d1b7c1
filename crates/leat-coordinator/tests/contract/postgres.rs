//! What only PostgreSQL does.

use leat_coordinator::connect;
use leat_coordinator::postgres::Database;
use leat_core::ErrorKind::{Corrupt, Invalid};
use leat_testbed::postgres::PASSWORD;
use leat_testbed::{Certificates, Port, Postgres, Server};

use crate::site::{LONG, Observer, SHORT, Worker, commit, fails, open, put, values};

#[test]
fn jobs_share_a_database_and_nothing_else() {
    let server = Postgres::start();
    let [default, named, other] = ["", "?job=default", "?job=Other-1.a"].map(|job| open(&(server.url() + job), LONG));
    let _membership = default.join("a").unwrap();
    commit(&default, &[put("a", None, "1")]);
    commit(&other, &[put("a", None, "2")]);
    assert_eq!([values(&named, ""), values(&other, "")], [["1"], ["2"]]);
    assert_eq!([named.members().unwrap().len(), other.members().unwrap().len()], [1, 0]);
    assert_eq!(default.describe(), format!("postgres://127.0.0.1:{}/postgres?job=default", server.port()));
}

#[test]
fn refusals_name_the_server_and_no_password() {
    let server = Postgres::start();
    server.sql("CREATE USER guest PASSWORD 'hidden'; REVOKE CREATE ON SCHEMA public FROM public");
    let host = format!("127.0.0.1:{}", server.port());
    for (url, cause) in [
        (format!("postgres://leat:hidden@{host}/postgres"), "password authentication failed"),
        (format!("postgres://guest:hidden@{host}/absent"), "does not exist"),
        (format!("postgresql://{host}/postgres?user=guest&password=hidden"), "cannot create the tables"),
        (format!("postgres://guest:hidden@{host}/postgres?sslmode=require"), "does not support TLS"),
    ] {
        let message = fails(connect(&url, LONG), Invalid, cause).to_string();
        assert!(message.contains(&host) && !message.contains("hidden"), "{message}");
    }
    let _worker = Worker::start(&format!("postgres://leat@{host}/postgres"), &[("PGPASSWORD", PASSWORD)]);

    server.sql("UPDATE leat_coordinator_format SET version = 2");
    fails(connect(&server.url(), LONG), Corrupt, "format version 2");
}

#[test]
fn sslmode_means_what_it_does_in_libpq() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let server = Postgres::start_with_tls(&certificates);
    let [ours, theirs] = [&certificates, &strangers].map(|each| format!("sslrootcert={}", each.authority().display()));
    let (right, misnamed) = (server.url(), server.url().replace("127.0.0.1", "localhost"));
    for (url, refusal) in [
        (right.clone(), None),
        (format!("{right}?sslmode=disable"), Some("no encryption")),
        (format!("{right}?sslmode=require"), None),
        (format!("{right}?sslmode=require&{theirs}"), Some("UnknownIssuer")),
        (format!("{right}?sslmode=verify-ca&{theirs}"), Some("UnknownIssuer")),
        (format!("{misnamed}?sslmode=verify-ca&{ours}"), None),
        (format!("{misnamed}?sslmode=verify-full&{ours}"), Some("not valid for name")),
        (format!("{right}?sslmode=verify-full&{ours}"), None),
        (format!("{right}?sslmode=verify-full&sslrootcert={}", certificates.certificate().display()), None),
        (format!("{right}?sslrootcert=system"), Some("UnknownIssuer")),
    ] {
        match refusal {
            Some(cause) => drop(fails(connect(&url, LONG), Invalid, cause)),
            None => assert_eq!(connect(&url, LONG).unwrap().read("").unwrap(), []),
        }
    }

    server.sql("CREATE USER holder SUPERUSER");
    let url = format!("postgres://holder@127.0.0.1:{}/postgres", server.port());
    fails(connect(&url, LONG), Invalid, "client certificate");
    let (certificate, key) = (certificates.certificate(), certificates.key());
    connect(&format!("{url}?sslcert={}&sslkey={}", certificate.display(), key.display()), LONG).unwrap();
}

#[test]
fn a_host_that_is_down_is_passed_over() {
    let (server, closed) = (Postgres::start(), Port::reserve());
    let url = server.url().replace('@', &format!("@127.0.0.1:{},", closed.number));
    assert_eq!(connect(&url, LONG).unwrap().read("").unwrap(), []);
}

#[test]
fn a_watch_tells_of_a_write_whose_notification_is_missing() {
    let server = Postgres::start();
    let observer = Observer::start(open(&server.url(), SHORT));
    commit(&open(&server.url(), LONG), &[put("a", None, "1")]);
    observer.await_values(&["1"]);
    std::thread::sleep(SHORT / 2);
    server.sql("DELETE FROM leat_coordinator_records; UPDATE leat_coordinator_jobs SET clock = clock + 1");
    observer.await_values(&[]);
}

#[test]
fn other_programs_get_a_client_and_its_errors_sorted() {
    let server = Postgres::start();
    let database = Database::parse(&server.url()).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let client = database.connect().await.unwrap();
        let ended = client.batch_execute("SELECT pg_terminate_backend(pg_backend_pid())").await;
        fails(ended.map_err(|error| database.fault(error)), leat_core::ErrorKind::Unavailable, &database.describe());
        // A coordinator also works, and can be dropped, on a thread of a host's runtime.
        commit(&open(&server.url(), LONG), &[put("a", None, "1")]);
    });
}
