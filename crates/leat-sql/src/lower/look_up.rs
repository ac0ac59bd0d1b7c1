//! The nodes of a join with a side input.

use leat_engine::graph::{self, Operator, SideTable, TimeColumn};

use super::stateful::columns_text;
use super::{Input, Lowering};
use crate::algebra::expr::digest;
use crate::algebra::{Join, LookUp};

impl Lowering<'_> {
    /// The operator for `join`, whose right input is `side`, and the node that it then reads there.
    /// `name` stands for the join's state.
    pub(super) fn look_up(
        &mut self,
        logical: &Join,
        look_up: &LookUp,
        join: graph::Join,
        side: &Input,
        name: &str,
    ) -> (Operator, usize) {
        let mut read = side.node;
        while let Some(&input) = self.nodes[read].inputs.first() {
            read = input;
        }
        let (LookUp::Latest { replaces_by }, Operator::Read(source)) = (look_up, &self.nodes[read].operator) else {
            let time = join.sides[1].time.filter(|_| logical.bounds[1].clock.is_some());
            self.nodes[side.node].output.time_columns =
                time.map(|index| TimeColumn { index, lead: 0 }).into_iter().collect();
            self.nodes[read].name += &format!(" for versions {}", digest(name));
            return (Operator::LookUp(graph::LookUp::AsOf(join)), side.node);
        };
        let replaces_by =
            replaces_by.as_ref().map(|columns| columns.iter().map(|&index| side.column(index)).collect::<Vec<_>>());
        let spec = SideTable { keys: join.sides[1].keys.clone(), replaces_by };
        // The rows and the positions are only of use together, so each name stands for both.
        let (table, identity) = (
            source.table.clone(),
            digest(&format!("{} {spec:?} {}", self.nodes[read].name, side.identities.join(", "))),
        );
        self.nodes[read].name = format!("read side input {table} {identity}");
        let (names, stream) = (self.names(side.node), self.nodes[side.node].output.clone());
        let replaced = if spec.replaces_by.is_some() { "; a row replaces that with its primary key" } else { "" };
        let detail = format!("side table {table}: by {}{replaced}", columns_text(&spec.keys, &names));
        let node = self.add(
            format!("side table {table} {identity}"),
            &detail,
            Operator::SideTable(spec),
            vec![side.node],
            stream,
        );
        (Operator::LookUp(graph::LookUp::Latest(join)), node)
    }
}
