//! Compare-and-set records for leat.
