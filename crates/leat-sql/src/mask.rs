//! Keeps the part of a path that came from the environment out of messages.

/// Paths and parts of paths, each with how the script spelled it.
#[derive(Clone, Default)]
pub struct PathMask(Vec<(String, String)>);

impl PathMask {
    pub(crate) fn extend(&mut self, pairs: impl IntoIterator<Item = (String, String)>) {
        let trimmed = |(value, written): (String, String)| {
            (value.trim_end_matches('/').to_owned(), written.trim_end_matches('/').to_owned())
        };
        self.0.extend(pairs.into_iter().map(trimmed).filter(|(value, written)| !value.is_empty() && value != written));
        self.0.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().cloned()
    }

    /// Also masks what `other` does.
    pub fn merge(&mut self, other: &Self) {
        self.extend(other.pairs());
    }

    /// `message` with the script's spelling wherever a path has such a part. A folder called `in` leaves the word alone.
    pub fn apply(&self, message: &str) -> String {
        let (mut masked, mut rest) = (String::new(), message);
        while let Some(first) = rest.chars().next() {
            let is_in_path = |(value, _): &&(String, String)| {
                let Some(after) = rest.strip_prefix(value.as_str()) else { return false };
                let is_whole = !masked.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
                is_whole && (value.contains(['/', '.']) || masked.ends_with('/') || after.starts_with(['/', ':']))
            };
            let (len, shown) = match self.0.iter().find(is_in_path) {
                Some((value, written)) => (value.len(), written.as_str()),
                None => (first.len_utf8(), &rest[..first.len_utf8()]),
            };
            masked.push_str(shown);
            rest = &rest[len..];
        }
        masked
    }
}
