//! Three workers give the exact answer through every kind of fault. `LEAT_SEED` chooses other orders and victims.

use leat_testbed::kafka::Kafka;
use leat_testbed::{Minio, Postgres, Relay, Server, ZooKeeper, postgres};
use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::*;
use crate::workload::MANY_FILES;

const SNAPSHOTS: &str = "--snapshot-interval 300ms";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAndWipe,
    Freeze,
    CutLink,
    RestartCoordinator,
    JoinAndLeave,
}

/// Its fields are dropped in this order, so the servers go last.
struct Trial {
    cluster: Cluster,
    orders: Orders,
    random: StdRng,
    /// Each worker's link to the coordinator.
    links: BTreeMap<&'static str, Relay>,
    url: fn(u16) -> String,
    coordinator: Box<dyn Server>,
    _store: Minio,
}

fn seed() -> u64 {
    std::env::var("LEAT_SEED").map_or(0, |seed| seed.parse().unwrap())
}

impl Trial {
    fn run(coordinator: Box<dyn Server>, url: fn(u16) -> String, kafka: Option<&Kafka>, number: u64) {
        let (seed, store) = (4 * seed() + number, Minio::start());
        let (orders, cluster) = Orders::new(kafka, kafka, seed);
        let cluster = cluster.with_coordinator(url(coordinator.port())).with_store(&store);
        let links = ["a", "b", "c", "d"].map(|name| (name, Relay::start(coordinator.port()))).into();
        let random = StdRng::seed_from_u64(seed);
        let mut trial = Self { cluster, orders, random, links, url, coordinator, _store: store };
        ["a", "b", "c"].into_iter().for_each(|name| trial.start(name));

        use Fault::*;
        let mut faults = [Kill, KillAndWipe, Freeze, CutLink, RestartCoordinator, JoinAndLeave];
        faults.shuffle(&mut trial.random);
        for fault in faults {
            trial.share_rows();
            trial.suffer(fault);
        }
        assert!(trial.share_rows().snapshot_sizes.len() > 1);
        trial.orders.finish_exactly(&mut trial.cluster);
    }

    fn start(&mut self, name: &'static str) {
        let (url, threads) = ((self.url)(self.links[name].port()), self.random.random_range(1..=2));
        let flags = format!("{SHORT_SESSION} {SNAPSHOTS} --threads {threads}");
        self.cluster.start_with(name, &flags, [("LEAT_COORDINATOR", &url)]);
    }

    /// Has a round of rows read while the readers and all four keyed stages are split between
    /// workers, and no task moves. Most of its rows must then cross from one worker to another.
    fn share_rows(&mut self) -> Layout {
        for _ in 0..5 {
            let before = self.cluster.balance_while(|| self.orders.feed());
            let after = self.orders.flow_through(&mut self.cluster);
            if after.split_stages() >= 5 && after.moved_since(&before).is_empty() {
                return after;
            }
        }
        panic!("the tasks are never spread and still: {}", self.cluster.layout());
    }

    /// Rows keep coming meanwhile.
    fn until(&mut self, condition: impl Fn(&Layout) -> bool) -> Layout {
        self.cluster.until(|layout| {
            self.orders.feed();
            condition(layout)
        })
    }

    /// Waits until the others have taken a worker's tasks, and have committed more rows without it.
    fn do_without(&mut self, name: &str) {
        self.until(|layout| layout.does_without(name));
        let fed = self.orders.count();
        self.until(|layout| layout.read("orders") >= fed);
    }

    fn suffer(&mut self, fault: Fault) {
        let victim = *self.cluster.workers.keys().choose(&mut self.random).unwrap();
        eprintln!("{fault:?} of {victim}, after {} orders", self.orders.count());
        // The fault falls among the commits of these rows.
        self.orders.feed();
        std::thread::sleep(Duration::from_millis(self.random.random_range(0..150)));
        match fault {
            Fault::Kill => {
                self.cluster.take(victim).end_with(libc::SIGKILL).killed();
                self.start(victim);
            }
            Fault::KillAndWipe => {
                self.cluster.take(victim).end_with(libc::SIGKILL).killed();
                self.do_without(victim);
                fs::remove_dir_all(self.cluster.sandbox.path(victim)).unwrap();
                self.start(victim);
            }
            Fault::Freeze => {
                self.cluster.worker(victim).signal(libc::SIGSTOP);
                self.do_without(victim);
                self.cluster.worker(victim).signal(libc::SIGCONT);
            }
            Fault::CutLink => {
                let cuts = [Relay::cut, Relay::black_hole];
                cuts[self.random.random_range(0..cuts.len())](&self.links[victim]);
                self.do_without(victim);
                self.links[victim].heal();
            }
            Fault::RestartCoordinator => {
                self.coordinator.kill();
                self.orders.feed();
                self.coordinator.restart();
            }
            Fault::JoinAndLeave => {
                let newcomer = *self.links.keys().find(|name| !self.cluster.workers.contains_key(*name)).unwrap();
                self.start(newcomer);
                self.until(|layout| layout.tasks_of(newcomer).next().is_some());
                self.cluster.take(victim).end_with(libc::SIGTERM).code(0);
            }
        }
    }
}

fn zookeeper_url(port: u16) -> String {
    format!("zk://127.0.0.1:{port}/leat")
}

#[test]
fn over_files_on_zookeeper() {
    Trial::run(Box::new(ZooKeeper::start()), zookeeper_url, None, 0);
}

#[test]
fn over_files_on_postgres() {
    Trial::run(Box::new(Postgres::start()), postgres::url, None, 1);
}

#[test]
fn over_kafka_on_zookeeper() {
    Trial::run(Box::new(ZooKeeper::start()), zookeeper_url, Some(&Kafka::start()), 2);
}

#[test]
fn over_kafka_on_postgres() {
    Trial::run(Box::new(Postgres::start()), postgres::url, Some(&Kafka::start()), 3);
}

#[test]
fn a_kill_at_each_step_of_a_commit_and_of_a_move() {
    let (mut orders, mut cluster) = Orders::new(None, None, seed());
    cluster.start_all(&["a"], SNAPSHOTS);
    let steps = ["fetched", "acquired", "staged:3", "stored:2", "committed:2", "published:2", "uploaded", "recorded"];
    for step in steps {
        cluster.start_with("b", SNAPSHOTS, [("LEAT_KILL_AT", step)]);
        let mut victim = cluster.take("b");
        cluster.until(|_| {
            orders.feed();
            victim.has_exited()
        });
        victim.wait().killed();
    }
    for step in ["releasing", "released"] {
        cluster.start_with("b", SNAPSHOTS, [("LEAT_KILL_AT", step)]);
        cluster.balance_while(|| orders.feed());
        orders.feed();
        cluster.take("b").end_with(libc::SIGTERM).killed();
    }
    cluster.start_all(&["b"], SNAPSHOTS);
    orders.finish_exactly(&mut cluster);
}

#[test]
fn bounded_input_ends_exactly_though_a_worker_dies_for_good() {
    for step in ["acquired", "stored", "committed", "ending"] {
        let mut cluster = Cluster::new(MANY_FILES.sandbox());
        // It is there before the others plan, so it has its share.
        cluster.start_with("a", "", [("LEAT_FREEZE_AT", "started")]).until_frozen();
        cluster.start_with("b", "", [("LEAT_FREEZE_AT", "started")]).until_frozen();
        cluster.start_with("c", "", [("LEAT_KILL_AT", step)]);
        cluster.until(|layout| layout.workers.len() == 3);
        ["a", "b"].into_iter().for_each(|name| cluster.worker(name).signal(libc::SIGCONT));
        cluster.take("c").wait().killed();
        cluster.all_exit(0, &["Finished"]);
        MANY_FILES.assert_exact(&cluster.sandbox);
    }
}
