//! A job under construction.

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leat_engine::graph::{self, DeadLetters, Graph, Node, NodeId, Operator, StoredTypes};
use parking_lot::{Mutex, MutexGuard};

use crate::connect::Input;
use crate::shape::{Shape, Stored};
use crate::{Error, Job, Record, Result, Stream};

/// Describes a job: [`read`](Self::read) gives streams, their methods give more, and
/// [`build`](Self::build) makes the job of them all, or reports the first mistake.
///
/// Sources and stateful steps have names, under which their positions and state are kept.
pub struct Flow(Arc<Mutex<Draft>>);

#[derive(Default)]
pub(crate) struct Draft {
    name: String,
    pub graph: Graph,
    /// Whether even bounded input has watermarks, and gives updates.
    pub is_streaming: bool,
    pub written_tables: Vec<String>,
    pub dead_letters: Option<DeadLetters>,
    stored: BTreeMap<String, BTreeMap<String, String>>,
    pub code: Code,
    /// The sources that have `scan.watermark.idle-timeout`.
    pub idle_timeouts: BTreeMap<NodeId, Duration>,
    #[cfg(feature = "sql")]
    pub sql: crate::stream::sql::Names,
    /// Covers the paths of all its queries.
    #[cfg(feature = "sql")]
    pub path_mask: leat_sql::PathMask,
    mistake: Option<Error>,
}

/// What a job needs to know of its Rust code while it runs.
#[derive(Clone, Default)]
pub(crate) struct Code {
    /// The states of all its tasks.
    pub states: Vec<crate::reads::DeclaredState>,
    /// The host's runtime, for async steps.
    pub runtime: Arc<Mutex<Option<tokio::runtime::Handle>>>,
}

impl Code {
    pub fn adopt_runtime(&self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            *self.runtime.lock() = Some(runtime);
        }
    }
}

impl Flow {
    /// Starts describing the job `name`.
    ///
    /// Bounded input gives exact results: its watermark waits for its end, so that no record is late,
    /// and an aggregate of it emits only each key's final value.
    pub fn new(name: &str) -> Self {
        Self(Arc::new(Mutex::new(Draft { name: name.to_owned(), ..Draft::default() })))
    }

    /// Like [`new`](Self::new), but treats bounded input as it would endless input.
    pub fn streaming(name: &str) -> Self {
        let flow = Self::new(name);
        flow.draft().is_streaming = true;
        flow
    }

    /// Reads a [`Table`](crate::Table) or a [`Source`](crate::connect::Source).
    pub fn read<T: Record>(&self, name: &str, input: impl Input<T>) -> Stream<T> {
        input.open(self, name)
    }

    /// Sets how many partitions, each with its own tasks, a keyed step has. It is fixed when a run starts.
    pub fn partitions(&self, count: usize) {
        self.draft().graph.parallelism = Some(count);
    }

    /// Switches automatic commits off. Commits then happen only after
    /// [`Context::request_commit`](crate::Context::request_commit), and at the end of input the
    /// [hook](crate::End::commit) decides about the rest.
    pub fn manual_commits(&self) {
        self.draft().graph.manual_commits = true;
    }

    /// The job, which is ready to start.
    pub fn build(self) -> Result<Job> {
        let draft = self.draft().take();
        let Draft { name, mut graph, written_tables, dead_letters, stored, code, mistake, .. } = draft;
        mistake.map_or(Ok(()), Err)?;
        dead_letters.into_iter().for_each(|table| graph.send_rejects_to(table));
        check(&graph)?;
        graph.stored_types = Some(StoredTypes { descriptions: stored, check: Stored::check });
        code.adopt_runtime();
        let job = Job::new(name, graph, written_tables).with_code(code);
        #[cfg(feature = "sql")]
        let job = job.with_path_mask(draft.path_mask);
        Ok(job)
    }

    pub(crate) fn draft(&self) -> MutexGuard<'_, Draft> {
        self.0.lock()
    }

    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Notes a mistake unless something belongs to this flow.
    pub(crate) fn check_own(&self, flow: usize) {
        if flow != self.id() {
            self.draft().refuse("a stream or side input of another flow cannot be used in this one");
        }
    }
}

fn check(graph: &Graph) -> Result<()> {
    let (nodes, is_side) = (graph.nodes(), graph.side_nodes());
    if graph.reads().next().is_none() {
        return Err(Error::invalid("the flow reads nothing"));
    }
    if let Some((name, _)) =
        graph.sinks().last().filter(|last| graph.sinks().filter(|sink| sink.0 == last.0).count() > 1)
    {
        return Err(Error::invalid(format!("two steps are called {name}")));
    }
    if graph.manual_commits && !nodes.iter().any(|node| matches!(node.operator, Operator::Process(_))) {
        return Err(Error::invalid("automatic commits are off, and there is no task to ask for any"));
    }
    let main = nodes.iter().zip(&is_side).filter(|(_, is_side)| !**is_side);
    match main.flat_map(|(node, _)| node.stream_inputs()).find(|&&input| is_side[input]) {
        Some(_) => Err(Error::invalid("a stream feeds both a side input and other steps; read its source twice")),
        None => Ok(()),
    }
}

impl Draft {
    /// Leaves a draft that streams which outlive their flow can still add to, to no effect.
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self { mistake: Some(Error::invalid("the flow is built")), ..Self::default() })
    }

    /// Notes a mistake. No node is added from then on.
    pub fn refuse(&mut self, cause: impl std::fmt::Display) {
        self.mistake.get_or_insert_with(|| Error::invalid(cause));
    }

    pub fn accept<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.refuse(error)).ok()
    }

    pub fn is_sound(&self) -> bool {
        self.mistake.is_none()
    }

    pub fn add(
        &mut self,
        name: &str,
        detail: String,
        operator: Operator,
        inputs: Vec<NodeId>,
        output: graph::Stream,
    ) -> NodeId {
        let role = |operator: &Operator| match operator {
            Operator::Transform(_) | Operator::Calculate(_) | Operator::Unnest(_) | Operator::Union => None,
            other => Some(matches!(other, Operator::Write(_))),
        };
        if role(&operator).is_some()
            && self.graph.nodes().iter().any(|node| node.name == name && role(&node.operator) == role(&operator))
        {
            self.refuse(format!("two steps are called {name}"));
        }
        if name.is_empty() || name.contains(char::is_control) {
            self.refuse(format!("{name:?} cannot be the name of a step"));
        }
        if self.is_sound() {
            self.graph.add(Node { name: name.to_owned(), detail, operator, inputs, output })
        } else {
            0
        }
    }

    /// Notes that the step `name` stores something, so that a change to it is caught at the next start.
    pub fn stores(&mut self, name: &str, part: &str, stored: &Stored) {
        let description = self.accept(serde_json::to_string(stored).map_err(Error::internal)).unwrap_or_default();
        self.stored.entry(name.to_owned()).or_default().insert(part.to_owned(), description);
    }

    pub fn stores_keys<K: Record>(&mut self, name: &str, part: &str) {
        self.stores(name, part, &Stored::Keys(Shape::of::<K>()));
    }

    pub fn stores_records<T: Record>(&mut self, name: &str, part: &str) {
        self.encodes::<T>();
        self.stores(name, part, &Stored::Records(Shape::of::<T>()));
    }

    /// Refuses a type whose values would not come back as they were.
    pub fn encodes<T: Record>(&mut self) {
        if Shape::of::<T>().is_ambiguous() {
            let name = type_name::<T>();
            self.refuse(format!(
                "{name} has an Option of an Option or of a unit, whose Some would be read as None; use an enum"
            ));
        }
    }
}
