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
