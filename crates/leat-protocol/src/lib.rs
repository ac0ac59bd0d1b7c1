//! The commit and run logic of leat, free of I/O.
