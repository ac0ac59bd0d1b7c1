//! A certificate authority made for one test.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::process::run;

/// An authority, and a certificate from it for `127.0.0.1` that serves a server or a client. All files are PEM.
pub struct Certificates(TempDir);

impl Certificates {
    /// Makes new ones, with `openssl`.
    pub fn generate() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = |arguments: &str| {
            let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
            run(Command::new("openssl").args(common.split(' ')).args(arguments.split(' ')).current_dir(&folder));
        };
        request(&format!("-subj /CN=authority-{} -keyout ca.key -out ca.pem", rand::random::<u32>()));
        request(
            "-subj /CN=leat -keyout key.pem -out certificate.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        );
        Self(folder)
    }

    /// The authority's own certificate.
    pub fn authority(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// The certificate that it issued.
    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("certificate.pem")
    }

    /// That certificate's private key.
    pub fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }
}
