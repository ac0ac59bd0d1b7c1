//! Reads of committed state, wherever in the cluster it is.

use std::any::TypeId;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use futures::channel::oneshot;
use leat_engine::{Answer, Elsewhere, Errand, KeyedStore, Pairs, StateId, StateRead};
use serde::{Deserialize, Serialize};

use crate::task::state::{Named, Span};
use crate::{Control, Error, Job, KeyedState, Pending, Result};

/// Committed state, and how old it may be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reading<T> {
    /// What was found.
    pub value: T,
    /// `None` if owners gave all of it. Otherwise how many commits a standby's copy was behind the
    /// last that its worker knew of.
    pub lag: Option<u64>,
}

/// Gives all that a key has, as bytes.
type Pack = fn(&mut KeyedStore, StateId, &[u8]) -> Result<Option<Vec<u8>>>;

/// A state that a task declares, without its types.
#[derive(Clone)]
pub(crate) struct DeclaredState {
    pub step: String,
    pub named: Named,
    pub type_id: TypeId,
    pack: Pack,
    #[cfg(feature = "http")]
    pub json: crate::http::JsonCodec,
}

/// A read, in a form that can be sent to another worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Query {
    pub step: String,
    pub state: String,
    pub keys: Keys,
    /// Whether a standby's copy will do.
    pub takes_copies: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Keys {
    One(Vec<u8>),
    /// The first so many in a span.
    First(usize, Span),
}

/// Reads the state of a job that runs in this process.
#[derive(Clone)]
pub(crate) struct Reads {
    pub control: Arc<Control>,
    states: Arc<[DeclaredState]>,
    #[cfg(feature = "http")]
    pub peers: Option<crate::http::Peers>,
}

impl DeclaredState {
    pub fn new<S: KeyedState>(step: &str, state: S) -> Self {
        Self {
            step: step.to_owned(),
            named: state.named(),
            type_id: TypeId::of::<S>(),
            pack: S::pack,
            #[cfg(feature = "http")]
            json: crate::http::JsonCodec::of::<S>(),
        }
    }

    fn visit(&self, keys: &Keys, store: &mut KeyedStore, found: &mut Pairs) -> Result<()> {
        let id = self.named.id;
        match keys {
            Keys::One(key) => found.extend((self.pack)(store, id, key)?.map(|packed| (key.clone(), packed))),
            Keys::First(limit, span) => {
                let mut from = span.0.clone();
                for _ in 0..*limit {
                    let next = store.next_key(id, from.as_ref().map(Vec::as_slice))?.map(<[u8]>::to_vec);
                    let Some(key) = next.filter(|key| span.contains(key)) else { break };
                    found.extend((self.pack)(store, id, &key)?.map(|packed| (key.clone(), packed)));
                    from = Bound::Excluded(key);
                }
            }
        }
        Ok(())
    }
}

impl Keys {
    /// Sorts what several tasks have found, and keeps the first.
    pub fn merge(&self, found: &mut Pairs) {
        if let Self::First(limit, _) = self {
            found.sort_unstable();
            found.truncate(*limit);
        }
    }
}

impl Reads {
    pub fn new(job: &Job, control: Arc<Control>) -> Self {
        Self {
            control,
            states: job.code.states.as_slice().into(),
            #[cfg(feature = "http")]
            peers: None,
        }
    }

    pub fn declared(&self, step: &str, state: &str) -> Option<&DeclaredState> {
        self.states.iter().find(|declared| declared.step == step && declared.named.name == state)
    }

    /// What this worker has, of these partitions or of all. It is `None` if the job stops first.
    pub fn here(&self, query: &Query, partitions: Option<Vec<usize>>) -> Pending<Option<Answer>> {
        let Query { step, state, keys, takes_copies } = query.clone();
        let Some(declared) = self.declared(&step, &state).cloned() else {
            return Pending::new(async move { Err(undeclared(&step, &state)) });
        };
        let (sender, answer) = oneshot::channel();
        self.control.send(Errand::Read(StateRead {
            node: step,
            key: if let Keys::One(key) = &keys { Some(key.clone()) } else { None },
            partitions,
            takes_copies,
            visit: Box::new(move |store, found| declared.visit(&keys, store, found)),
            reply: Box::new(|answer| drop(sender.send(answer))),
        }));
        Pending::new(async { answer.await.ok().transpose() })
    }

    /// What the cluster has, in the order of its keys. It is `None` if the job stops first.
    pub fn anywhere(&self, query: Query) -> Pending<Option<Reading<Pairs>>> {
        #[cfg(feature = "http")]
        if let Some(peers) = &self.peers {
            return peers.route(self.clone(), query);
        }
        let answer = self.here(&query, None);
        Pending::new(async move {
            let Some(Answer { mut pairs, lag, elsewhere }) = answer.await? else { return Ok(None) };
            query.keys.merge(&mut pairs);
            elsewhere.first().map_or(Ok(Some(Reading { value: pairs, lag })), |task| Err(out_of_reach(task)))
        })
    }
}

pub(crate) fn undeclared(step: &str, state: &str) -> Error {
    Error::invalid(format!("no task called {step} declares a state `{state}`"))
}

pub(crate) fn out_of_reach(task: &Elsewhere) -> Error {
    Error::invalid(format!(
        "that state is at worker {}; to read it from here, give both workers an address with `Job::http` or --http",
        task.worker
    ))
}
