//! The streams of a Rust job, as relations.

use datafusion_common::Result;

use super::{Algebra, Clock, Column, Op, Rel, Relation, Role, Time};
use crate::RustStream;

impl Algebra<'_> {
    pub fn stream(&self, stream: &RustStream) -> Result<Rel> {
        let fields = stream.rows.schema.fields();
        let mut columns: Vec<_> = fields.iter().map(|field| Column::of_table(&stream.name, field)).collect();
        if let Some(index) = stream.time {
            let time = Time { clock: Clock::Event, lead: stream.rows.lead(index).unwrap_or(0) };
            (columns[index].role, columns[index].time) = (Role::EventTime, (!self.batch).then_some(time));
        }
        let mut relation = Relation::new(Op::Stream(stream.name.clone()), vec![], columns, true);
        relation.bounded = stream.is_bounded;
        self.add(relation)
    }
}
