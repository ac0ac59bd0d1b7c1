//! Measures how long output pauses while tasks with much state move between real workers.
//!
//! `cargo bench -p leat-cli --bench failover -- [SIZE] [postgres]`, after `scripts/install-servers`.
//! SIZE is 1GB by default, and the target folder needs room for six times as much.

#![allow(clippy::unwrap_used)]

mod cluster;
mod probes;

use std::process::Command;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use leat_testbed::{Minio, Postgres, Server, ZooKeeper};

use cluster::Cluster;
use probes::Probes;

/// How long output is watched before anything is done, and after the cluster has settled.
const CALM: Duration = Duration::from_secs(2);

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let size = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(ByteSize::gb(1)).as_u64();
    let postgres = arguments.iter().any(|argument| argument == "postgres").then(Postgres::start);
    let zookeeper = postgres.is_none().then(|| ZooKeeper::start_with("tickTime=2000"));
    let (url, minio) =
        (postgres.as_ref().map(Postgres::url).or(zookeeper.as_ref().map(ZooKeeper::url)), Minio::start());
    let mut cluster = Cluster::new(url.unwrap(), minio.port());

    let keys = probes::write_history(cluster.folder(), size);
    let built = cluster.catch_up();
    assert!(built >= size, "only {built} bytes of state were built");
    println!("state: {keys} keys, {}", ByteSize(built).display().si());

    (0..2).for_each(|worker| cluster.start(worker));
    cluster.settle(2);
    let probes = Probes::start(cluster.folder(), keys);
    let mut measure = |name: &str, target: Option<f64>, workers: usize, act: &dyn Fn(&mut Cluster)| {
        // All servers share one disk here, and writing out the last step's downloads would stall their syncs.
        assert!(Command::new("sync").status().unwrap().success());
        std::thread::sleep(CALM);
        let (before, began) = (cluster.owners(), Instant::now());
        act(&mut cluster);
        cluster.settle(workers);
        let took = began.elapsed();
        std::thread::sleep(CALM);
        let moved = before.iter().zip(cluster.owners()).filter(|(before, after)| **before != *after).count();
        let gap = probes.longest_gap_since(began).as_secs_f64();
        let target = target.map_or(String::new(), |target| format!("; the target is {target} s"));
        println!("{name}: longest gap {gap:.2} s{target}. Settled after {took:.1?}, with {moved} tasks elsewhere");
    };
    measure("nothing", None, 2, &|_| std::thread::sleep(CALM));
    measure("scale-out", Some(0.5), 3, &|cluster| cluster.start(2));
    measure("SIGTERM", Some(0.5), 2, &|cluster| cluster.stop(0, libc::SIGTERM));
    measure("scale-out again", Some(0.5), 3, &|cluster| cluster.start(0));
    measure("SIGKILL", Some(7.0), 2, &|cluster| cluster.stop(1, libc::SIGKILL));
    measure("return on a warm disk", Some(0.5), 3, &|cluster| cluster.start(1));
    measure("corruption", Some(1.0), 3, &|cluster| cluster.corrupt(2));
    println!("{} results, each once and in order", probes.finish());
}
