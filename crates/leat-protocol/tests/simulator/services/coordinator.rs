//! Records with versions, and all their past, from which stale reads are served.

use std::collections::BTreeMap;
use std::rc::Rc;

use leat_protocol::{Change, Key, Record, Reply, Version, View, Write};

use crate::checks;
use crate::executor::Ticks;
use crate::sim::Sim;

pub struct Coordinator {
    records: BTreeMap<Key, (Record, Version)>,
    /// The records after each write, and its time. A write's version is its place here.
    pub past: Vec<(Ticks, Rc<View>)>,
    pub swaps: u64,
}

impl Default for Coordinator {
    fn default() -> Self {
        Self { records: BTreeMap::new(), past: vec![(0, Rc::default())], swaps: 0 }
    }
}

impl Coordinator {
    pub fn version(&self, key: &Key) -> Option<Version> {
        self.records.get(key).map(|&(_, version)| version)
    }

    fn swap(&mut self, changes: &[Change], now: Ticks) -> Reply {
        self.swaps += 1;
        if changes.iter().any(|change| change.expected != self.version(&change.key)) {
            return Reply::Conflict;
        }
        let version = self.past.len() as Version;
        for Change { key, write, .. } in changes {
            match write {
                Write::Put(record) => self.records.insert(key.clone(), (record.clone(), version)),
                Write::Delete => self.records.remove(key),
                Write::Keep => None,
            };
        }
        if changes.iter().any(|change| !matches!(change.write, Write::Keep)) {
            let mut view = View::default();
            self.records.values().for_each(|(record, version)| view.insert(record.clone(), *version));
            self.past.push((now, Rc::new(view)));
        }
        Reply::Swapped(version)
    }
}

impl Sim {
    /// The records as they really are.
    pub fn truth(&self) -> Rc<View> {
        self.coordinator.borrow().past.last().unwrap().1.clone()
    }

    pub fn swap(&self, changes: &[Change]) -> Reply {
        let before = self.truth();
        let reply = self.coordinator.borrow_mut().swap(changes, self.now());
        let after = self.truth();
        if !Rc::ptr_eq(&before, &after) {
            checks::write(self, &before, &after);
            for process in self.processes.borrow().iter().filter(|_| !self.strikes(self.settings.losses)) {
                process.has_news.set(true);
                process.bell.ring();
            }
        }
        reply
    }

    pub fn members(&self) -> Vec<String> {
        let processes = self.processes.borrow();
        let present = processes.iter().filter(|process| !process.absence.borrow().contains(&self.now()));
        present
            .flat_map(|process| [&process.membership, &process.last_membership])
            .filter_map(|log| log.borrow().clone())
            .collect()
    }
}
