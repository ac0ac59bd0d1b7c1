//! What only the embedded coordinator does.

use std::path::Path;
use std::sync::{Arc, mpsc};

use leat_core::ErrorKind::Unavailable;
use rusqlite::Connection;

use crate::site::{LONG, SHORT, Site, Worker, commit, fails, keep, open, put, values};

fn database(site: &Site) -> Connection {
    Connection::open(Path::new(&site.address()).join("coordinator.db")).unwrap()
}

#[test]
fn a_killed_member_goes_at_once() {
    let site = Site::sqlite();
    let (handle, mut worker) = (site.open(), Worker::start(&site.address(), &[]));
    worker.process.kill();
    assert!(handle.members().unwrap().is_empty());
}

#[test]
fn a_writer_that_never_finishes_holds_up_only_writes() {
    let site = Site::sqlite();
    let first = commit(&site.open(), &[put("a", None, "1")]);
    let stuck = database(&site);
    stuck.execute_batch("BEGIN IMMEDIATE").unwrap();

    let handle = open(&site.address(), SHORT);
    fails(handle.swap(&[put("a", first, "2")]), Unavailable, "stopped while writing");
    assert_eq!(values(&handle, ""), ["1"]);
    commit(&handle, &[keep("a", first)]);
    drop(stuck);
    commit(&handle, &[put("a", first, "2")]);
}

#[test]
fn members_watches_and_checks_write_nothing_to_the_database() {
    let site = Site::sqlite();
    let (handle, database) = (open(&site.address(), SHORT), database(&site));
    let writes = || database.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0)).unwrap();
    let before = writes();
    let _guards = (handle.join("a").unwrap(), handle.watch(Arc::new(|| ())));
    commit(&handle, &[keep("a", None)]);
    std::thread::sleep(SHORT / 2);
    assert_eq!(writes(), before);
}

#[test]
fn a_watch_tells_of_a_write_that_rang_no_bell() {
    let site = Site::sqlite();
    let (handle, (tell, told)) = (site.open(), mpsc::channel());
    let _watch = handle.watch(Arc::new(move || _ = tell.send(())));
    database(&site).execute_batch("UPDATE clock SET version = version + 1").unwrap();
    assert_eq!(told.recv_timeout(LONG), Ok(()));
}
