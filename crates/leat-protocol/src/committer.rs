//! The steps of a commit: store, commit, publish.

use crate::{CommitId, Head};

/// What has happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// An epoch was cut, and it changed something.
    Cut,
    /// An epoch was cut, and it changed nothing.
    Idle,
    /// What the head's record holds beside the head has changed.
    Amend,
    /// The epoch's files are durable.
    Stored,
    /// The compare-and-set succeeded.
    Swapped,
    /// The compare-and-set got no clear reply.
    Unclear,
    /// The compare-and-set was refused. This is the head as it is now, if it still exists.
    Conflict(Option<Head>),
    /// The commit's output is visible.
    Published,
}

/// What to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Make the epoch's files durable under this name.
    Store(CommitId),
    /// Replace the head that was last seen with this one.
    Swap(Head),
    /// Make this commit's output visible.
    Publish(CommitId),
    /// Nothing, until the next cut.
    Rest,
    /// The log is sealed: drop all that is not committed. Whoever sealed it publishes the rest.
    Stop,
}

/// Takes one log through its commits, one at a time.
#[derive(Debug)]
pub struct Committer {
    head: Head,
    /// The head that a compare-and-set in flight would install.
    proposed: Option<Head>,
}

impl Committer {
    /// Starts on a log that was just opened.
    pub fn new(head: Head) -> Self {
        Self { head, proposed: None }
    }

    /// The head as this worker last knew it.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Asks for `Swap` only after `Stored`, and for `Publish` only once the swap is known to have happened.
    pub fn handle(&mut self, event: Event) -> Action {
        let committed = self.head.committed;
        match (event, self.proposed.take()) {
            (Event::Cut, None) => Action::Store(self.head.commit(committed + 1)),
            // A commit starts only after the last was published, so it can vouch for that one.
            (Event::Stored, None) => {
                self.propose(Head { committed: committed + 1, published: committed, ..self.head.clone() })
            }
            (Event::Idle, None) if self.head.published < committed => {
                self.propose(Head { published: committed, ..self.head.clone() })
            }
            (Event::Amend, None) => self.propose(Head { published: committed, ..self.head.clone() }),
            (Event::Idle | Event::Published, None) => Action::Rest,
            (Event::Unclear, Some(proposed)) => self.propose(proposed),
            (Event::Swapped, Some(proposed)) => self.accept(proposed),
            // An earlier try, whose reply was lost, got through.
            (Event::Conflict(Some(found)), Some(proposed)) if found == proposed => self.accept(proposed),
            (Event::Conflict(_), Some(_)) => Action::Stop,
            (event, proposed) => panic!("the commit protocol was given {event:?} while proposing {proposed:?}"),
        }
    }

    fn propose(&mut self, head: Head) -> Action {
        self.proposed = Some(head.clone());
        Action::Swap(head)
    }

    fn accept(&mut self, head: Head) -> Action {
        self.head = head;
        self.head.unpublished().map_or(Action::Rest, Action::Publish)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;

    /// Lost requests, lost replies, and a seal at any moment, followed by what a successor does.
    #[test]
    fn exactly_the_committed_epochs_are_published() {
        for seed in 0..2000 {
            let mut random = StdRng::seed_from_u64(seed);
            let mut record = Head::open("run", "log");
            let mut committer = Committer::new(record.clone());
            let (mut stored, mut published) = (BTreeSet::new(), BTreeSet::new());
            let mut action = Action::Rest;
            for _ in 0..random.random_range(1..60) {
                record.sealed |= random.random_bool(0.02);
                let event = match action {
                    Action::Rest => [Event::Cut, Event::Idle, Event::Amend].choose(&mut random).unwrap().clone(),
                    Action::Store(id) => {
                        assert!(stored.insert(id.sequence), "seed {seed}: a name was used twice");
                        Event::Stored
                    }
                    Action::Swap(_) if random.random_bool(0.2) => Event::Unclear,
                    Action::Swap(head) if record == *committer.head() => {
                        record = head;
                        if random.random_bool(0.3) { Event::Unclear } else { Event::Swapped }
                    }
                    Action::Swap(_) => Event::Conflict(Some(record.clone())),
                    Action::Publish(id) => {
                        assert!(record.holds(&id), "seed {seed}: published before it was committed");
                        published.insert(id.sequence);
                        Event::Published
                    }
                    Action::Stop => {
                        assert!(record.sealed, "seed {seed}: stopped for no reason");
                        break;
                    }
                };
                action = committer.handle(event);
            }
            published.extend(record.unpublished().map(|id| id.sequence));
            assert_eq!(published, (1..=record.committed).collect(), "seed {seed}");
            assert!(published.is_subset(&stored), "seed {seed}");
        }
    }
}
