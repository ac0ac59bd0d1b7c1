//! The state tables and commit log of leat.
