//! Every kind of file in a state location, mutated both above and beneath its checksum.

use std::fmt::Debug;

use bytes::Bytes;
use leat_core::{ErrorKind, Place, Reject, RejectKind, Result};
use leat_protocol::{CommitId, FileId};
use leat_testbed::fuzz::{fuzz, mutate};
use rand::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::frame::Format;
use super::{Binding, Commit, Location, Part, Store, TaskCut};

/// Lengths and tags in postcard: small, large, and the largest.
const WORDS: &[&[u8]] =
    &[&[0], &[1], &[3], &[0x7f], &[0xff, 0xff, 0xff, 0x7f], b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"];
const COMMIT: &str = "commits/r/l/000000000001";

fn id() -> CommitId {
    CommitId { run: "r".into(), log: "l".into(), sequence: 1 }
}

fn frame(kind: &[u8; 4], version: u32, body: &impl serde::Serialize) -> Vec<u8> {
    Format { kind: *kind, version }.encode(body).unwrap()
}

/// `file` with its frame's body mutated, and a header that vouches for that.
fn forge(random: &mut StdRng, file: &[u8]) -> Vec<u8> {
    let (frame, rest) = file.split_at(Format::peek(file).unwrap().1 as usize);
    let body = mutate(random, &frame[28..], WORDS);
    [&frame[..12], &(body.len() as u64).to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body, rest].concat()
}

/// Damage changes nothing that is read, or is reported as such. A forgery may be read as something else.
fn check<T: Debug + PartialEq>(name: &str, file: &[u8], read: impl Fn(&Location) -> Result<T>) {
    let folder = tempfile::tempdir().unwrap();
    let (location, path) = (Location::new(Store::folder(folder.path()).unwrap()), folder.path().join(name));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let read = |file: &[u8]| {
        std::fs::write(&path, file).unwrap();
        read(&location).inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}")).ok()
    };
    let (original, mut misread) = (read(file).unwrap(), 0);
    fuzz(500, |random| {
        read(&mutate(random, file, WORDS)).inspect(|found| assert_eq!(*found, original));
        misread += usize::from(read(&forge(random, file)).is_some_and(|found| found != original));
    });
    assert!(misread > 0, "no forgery got past the checksum");
}

fn read_commit(location: &Location) -> Result<Commit> {
    location.commits([&id()], |_, _| true).next().unwrap()
}

fn task() -> TaskCut {
    TaskCut { state: "count".into(), index: 1, watermark: -5 }
}

#[test]
fn commits() {
    let receipt = Part::Receipt { sink: "out".into(), kind: "filesystem".into() };
    let parts = [Part::Mail("sum".into(), 0), Part::Changes("count".into(), 1), receipt];
    let commit = Commit { parts: parts.map(|part| (part, Bytes::from_static(b"contents"))).into() };
    check(COMMIT, &commit.encode().unwrap().concat(), read_commit);
}

#[test]
fn commits_of_version_1() {
    let contents = (vec![task()], vec![("out", "filesystem", vec![1_u8, 2])], vec![(7_u64, xxh3_64(b"changes"))]);
    check(COMMIT, &[frame(b"cmit", 1, &contents), b"changes".into()].concat(), read_commit);
}

#[test]
fn manifests() {
    let file = FileId { name: "l-1".into(), size: 900, checksum: [7, u64::MAX] };
    let runs = (vec![vec![file.clone(), file.clone()], vec![file.clone()]], vec![Some(vec![9_u8]), None], 3_u64);
    let read = |location: &Location| location.manifest(&file);
    check("snapshots/l-1", &frame(b"snap", 1, &vec![(task(), runs)]), read);
}

#[test]
fn rejects() {
    let place = Some(Place { split: "in.csv".into(), line: 3, column: Some(4) });
    let reject = Reject { kind: RejectKind::Late, place, reason: "late".into(), record: "1,é".into() };
    check("rejects/r/l/000000000001", &frame(b"rjct", 1, &vec![reject; 2]), |location| location.rejects(&id()));
}

#[test]
fn bindings() {
    check("binding", &frame(b"bind", 1, &Binding { id: "e0b4".into(), job: "job".into() }), Location::binding);
}
