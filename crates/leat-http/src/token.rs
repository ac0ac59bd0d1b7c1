//! The secret that callers present as `Authorization: Bearer TOKEN`.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use leat_core::{Error, Result, create_whole};
use subtle::ConstantTimeEq;

/// A token. It has no `Debug` or `Display`, so that it stays out of logs.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// The environment variable that holds the token.
    pub const VARIABLE: &str = "LEAT_TOKEN";

    /// `LEAT_TOKEN`, or else the token in `file`, which is made if it is missing.
    pub fn find_or_create(file: &Path) -> Result<Self> {
        Self::from_environment()?.map_or_else(|| Self::read_or_create(file), Ok)
    }

    /// `LEAT_TOKEN`, or else the token in `file`, if there is either.
    pub fn find(file: &Path) -> Result<Option<Self>> {
        Self::from_environment()?.map_or_else(|| Self::read(file), |token| Ok(Some(token)))
    }

    /// `LEAT_TOKEN`, if it is set.
    pub fn from_environment() -> Result<Option<Self>> {
        std::env::var_os(Self::VARIABLE).map(|text| Self::parse(&text.to_string_lossy(), Self::VARIABLE)).transpose()
    }

    /// The token in `text`, which errors call `origin`.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid(format!("{origin} must hold a token: ASCII letters, digits or punctuation")));
        }
        Ok(Self(text.into()))
    }

    /// The secret itself, to send.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether a request carries this token. The time taken does not show how much of it was right.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        credentials.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("Bearer") && given.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        let name = path.display().to_string();
        let unreadable = |error| Error::io(format!("cannot read the token in {name}: {error}"));
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(unreadable)?,
        };
        if file.metadata().map_err(unreadable)?.permissions().mode() & 0o077 != 0 {
            return Err(Error::invalid(format!(
                "other users have access to the token in {name}; delete the file to get a new one, or `chmod 600` it"
            )));
        }
        Self::parse(&io::read_to_string(file).map_err(unreadable)?, &name).map(Some)
    }

    fn read_or_create(path: &Path) -> Result<Self> {
        loop {
            if let Some(token) = Self::read(path)? {
                return Ok(token);
            }
            match create(path) {
                // Another process was first. A link that leads nowhere would also look like that.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {}
                created => created.map_err(|error| Error::io(format!("cannot create {}: {error}", path.display())))?,
            }
        }
    }
}

/// Writes a new token to a file that appears whole, and that only its owner can read.
fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    std::fs::create_dir_all(folder)?;
    create_whole(&path, &hex::encode(rand::random::<[u8; 32]>()))
}

/// Middleware that answers 401 to a request without the token:
/// `router.route_layer(axum::middleware::from_fn_with_state(token, require_token))`.
pub async fn require_token(State(token): State<Token>, request: Request, next: Next) -> Response {
    if token.admits(request.headers()) {
        return next.run(request).await;
    }
    let message = "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`";
    ([(WWW_AUTHENTICATE, "Bearer")], crate::refusal(StatusCode::UNAUTHORIZED, "unauthorized", message)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_that_start_together_get_one_private_token() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/token");
        let tokens = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| Token::read_or_create(&path).unwrap())).map(|start| start.join().unwrap())
        });
        assert!(tokens.iter().all(|token| token.expose() == tokens[0].expose() && token.expose().len() == 64));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_ne!(Token::read_or_create(&folder.path().join("other")).unwrap().expose(), tokens[0].expose());
    }

    #[test]
    fn a_file_that_others_can_read_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "secret\r\n").unwrap();
        assert_eq!(Token::read_or_create(file.path()).unwrap().expose(), "secret");
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        assert!(Token::read_or_create(file.path()).err().unwrap().to_string().contains("chmod 600"));
    }

    #[test]
    fn only_the_whole_token_admits() {
        let token = Token::parse("secret", "test").unwrap();
        let admits = |value: &str| token.admits(&HeaderMap::from_iter([(AUTHORIZATION, value.parse().unwrap())]));
        assert!(admits("Bearer secret") && admits("bearer secret"));
        assert!(!["Bearer secre", "Bearer secrets", "Bearer ", "Basic secret", "secret"].into_iter().any(admits));
        assert!(!token.admits(&HeaderMap::new()));
        assert!(["", " ", "two words", "é"].iter().all(|text| Token::parse(text, "test").is_err()));
    }
}
