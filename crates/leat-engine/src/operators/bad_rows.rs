//! The search for the rows that an expression fails on.

use leat_core::{Batch, Error, ErrorKind, Reject, RejectKind, Result};

/// Applies `work` to the batch or, if some rows make it fail, to the stretches between them.
/// Those rows go to `rejects`; without that, the first is an error that names it.
pub(crate) fn around_bad_rows<T>(
    batch: &Batch,
    work: &dyn Fn(&Batch) -> Result<T>,
    mut rejects: Option<&mut Vec<Reject>>,
) -> Result<Vec<T>> {
    let (mut results, mut stack) = (Vec::new(), vec![batch.clone()]);
    while let Some(part) = stack.pop() {
        match work(&part) {
            Ok(result) => results.push(result),
            Err(error) if error.kind() != ErrorKind::Data => return Err(error),
            Err(_) if part.len() > 1 => {
                let half = part.len() / 2;
                stack.extend([part.slice(half, part.len() - half), part.slice(0, half)]);
            }
            Err(error) => {
                let reject = part.reject(0, RejectKind::Uncomputable, error.to_string())?;
                rejects.as_mut().ok_or_else(|| Error::data(&reject))?.push(reject);
            }
        }
    }
    Ok(results)
}
