//! Payloads as bytes, for tasks that another worker runs.
//!
//! Each is three lists of byte strings, as [`Rows::write`] writes them. The first has the receiver's
//! port (4 bytes), and then a number for each row (8 bytes each, little-endian): weights, which may
//! be left out, or the times of partial aggregates. The second has the rows in the row codec, or the
//! aggregates' keys. The third has the aggregates' cells, and is empty for rows.

use leat_core::{Batch, Error, Result};
use leat_state::codec::Rows;

use crate::graph::{Graph, NodeId};
use crate::operators::{Columns, Partials, Payload};

/// Encodes a payload for one of a node's inputs.
pub(super) fn encode(graph: &Graph, node: NodeId, port: usize, payload: &Payload) -> Result<Vec<u8>> {
    let encoded;
    let (numbers, rows, cells) = match payload {
        Payload::Partials(Partials { keys, times, cells }) => (&times[..], keys, cells),
        Payload::Rows(batch) => {
            encoded = Columns::whole(graph.input(node, port)).encode(batch)?;
            (batch.weights.as_deref().unwrap_or_default(), &encoded, &Rows::default())
        }
    };
    let numbers: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    let header = Rows::from_iter([&(port as u32).to_le_bytes()[..], &numbers]);
    let mut bytes =
        Vec::with_capacity(24 + numbers.len() + rows.size() + cells.size() + 4 * (rows.len() + cells.len()));
    [&header, rows, cells].into_iter().for_each(|list| list.write(&mut bytes));
    Ok(bytes)
}

/// Adds the payloads in `mail` to a list, each with its port.
pub(super) fn decode(graph: &Graph, node: NodeId, mut mail: &[u8], payloads: &mut Vec<(usize, Payload)>) -> Result<()> {
    let misfit = || Error::corrupt(format!("rows that another worker sent do not fit {}", graph.nodes()[node].name));
    while !mail.is_empty() {
        let mut list = || Rows::read(&mut mail).ok_or_else(misfit);
        let (header, rows, cells) = (list()?, list()?, list()?);
        let [port, numbers] = header.iter().collect::<Vec<_>>()[..] else { return Err(misfit()) };
        let port = port.try_into().ok().map(|port| u32::from_le_bytes(port) as usize);
        let port = port.filter(|&port| port < graph.nodes()[node].senders().len()).ok_or_else(misfit)?;
        let numbers: Vec<i64> = numbers.as_chunks().0.iter().map(|&number| i64::from_le_bytes(number)).collect();
        let is_fitting = |len: usize| len == rows.len() || (len == 0 && cells.is_empty());
        if !is_fitting(numbers.len()) || !is_fitting(cells.len()) {
            return Err(misfit());
        }
        let payload = if cells.is_empty() {
            let (input, len) = (graph.input(node, port), rows.len());
            Payload::Rows(Batch::new(input.schema.clone(), Columns::whole(input).decode(rows)?, len)?.weighted(numbers))
        } else {
            Payload::Partials(Partials { keys: rows, times: numbers, cells })
        };
        payloads.push((port, payload));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
    use leat_testbed::fuzz::{fuzz, mutate};
    use rand::prelude::*;

    use super::*;
    use crate::graph::{Node, Operator, Stream};

    #[test]
    fn mutated_mail_is_whole_or_refused() {
        let names: ArrayRef = Arc::new(StringViewArray::from(vec![Some("ada"), None, Some("more than twelve bytes")]));
        let rows =
            RecordBatch::try_from_iter([("name", names), ("n", Arc::new(Int64Array::from(vec![1, 2, 3])))]).unwrap();
        let output = Stream { schema: rows.schema(), append_only: false, unique_key: None, time_columns: Vec::new() };
        let node =
            Node { name: "all".into(), detail: String::new(), operator: Operator::Union, inputs: Vec::new(), output };
        let mut graph = Graph::default();
        let sender = graph.add(node.clone());
        let receiver = graph.add(Node { inputs: vec![sender], ..node });
        let list = || Rows::from_iter([&b"one"[..], b"two"]);
        let payloads = [
            Payload::Rows(rows.clone().into()),
            Payload::Rows(Batch::from(rows).weighted(vec![1, -1, 2])),
            Payload::Partials(Partials { keys: list(), times: vec![5, 6], cells: list() }),
        ];
        let mail = payloads.map(|payload| encode(&graph, receiver, 0, &payload).unwrap()).concat();
        let receive = |mail: &[u8]| {
            let mut payloads = Vec::new();
            decode(&graph, receiver, mail, &mut payloads).map(|()| payloads)
        };
        assert_eq!(receive(&mail).unwrap().len(), 3);
        // Lists that are each well formed, and do not belong together, are out of reach of a few edited bytes.
        let mut rest = &mail[..];
        let lists = Vec::from_iter(std::iter::from_fn(|| Rows::read(&mut rest)));
        fuzz(10_000, |random| {
            let (mut lists, mut spliced) = (lists.clone(), Vec::new());
            lists.swap(random.random_range(0..9), random.random_range(0..9));
            lists.iter().for_each(|list| list.write(&mut spliced));
            let mutated = mutate(random, &mail, &[&[0; 4], &[1, 0, 0, 0], &[255; 4]]);
            for (_, payload) in [spliced, mutated].iter().flat_map(|mail| receive(mail).unwrap_or_default()) {
                match payload {
                    Payload::Rows(batch) => assert!(batch.weights.iter().all(|weights| weights.len() == batch.len())),
                    Payload::Partials(Partials { keys, times, cells }) => {
                        assert_eq!((keys.len(), times.len()), (cells.len(), cells.len()));
                    }
                }
            }
        });
    }
}
