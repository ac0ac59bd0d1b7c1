//! What a store's error means, and how it is put to users.

use leat_core::{Error, root_cause};
use object_store::Error as Failure;

/// How `object_store` begins to describe a refusal. It has no public type for one.
const STATUS: &str = "Server returned non-2xx status code: ";
const ERROR_WITH_SUCCESS: &str = "Server returned error response: ";
const REDIRECT: &str = "Received redirect without LOCATION";

/// A failure that did not come from the store itself, and may pass.
pub fn passing(message: String) -> Failure {
    Failure::Generic { store: "leat", source: message.into() }
}

/// Whether the same request may succeed later.
pub fn may_pass(failure: &Failure) -> bool {
    let text = root_cause(failure);
    let is_for_good = match text.strip_prefix(STATUS).and_then(|status| status.get(..3)?.parse::<u16>().ok()) {
        Some(408 | 429) => false,
        Some(400) => element(&text, "Code") != Some("RequestTimeout"),
        Some(status) => status < 500 || status == 501,
        None => text.starts_with(REDIRECT),
    };
    matches!(failure, Failure::Generic { .. }) && !is_for_good
}

/// `None` for a file that does not exist. A bucket that does not is still a failure.
pub fn if_found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure @ Failure::NotFound { .. }) if element(&root_cause(&failure), "Code") != Some("NoSuchBucket") => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// The cause alone. Outer layers quote the URL, and a refusal's body can echo the request with its token.
pub fn cause(failure: Failure) -> Error {
    let text = root_cause(&failure);
    let status = match text.strip_prefix(STATUS) {
        Some(rest) => rest.split(':').next(),
        None if text.starts_with(ERROR_WITH_SUCCESS) => None,
        None => return Error::io(text),
    };
    let parts: Vec<_> = [status, element(&text, "Code"), element(&text, "Message")].into_iter().flatten().collect();
    Error::io(format!("the store answers {}", parts.join(": ").replace(char::is_control, " ")))
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}
