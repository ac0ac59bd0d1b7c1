//! The graph, operators and worker of leat.

pub mod graph;
