//! TLS as libpq's parameters describe it.

use std::sync::Arc;

use leat_core::{Context, Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::url::Url;

/// The `sslrootcert` that stands for the machine's own authorities.
pub(crate) const SYSTEM: &str = "system";

pub(crate) type Certificates = Vec<CertificateDer<'static>>;

/// The authorities that an `sslrootcert` names.
pub(crate) fn authorities(source: &str) -> Result<Certificates> {
    match source {
        SYSTEM => Ok(rustls_native_certs::load_native_certs().certs),
        file => read_certificates(file).context(|| format!("sslrootcert {file}")),
    }
}

fn read_certificates(file: &str) -> Result<Certificates> {
    let certificates: Certificates =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(Error::invalid)?;
    if certificates.is_empty() { Err(Error::invalid("it holds no PEM certificate")) } else { Ok(certificates) }
}

/// The files of the client's certificate and key.
pub(crate) fn identity(url: &Url) -> Result<Option<(&str, &str)>> {
    match (url.get("sslcert"), url.get("sslkey")) {
        (None, None) => Ok(None),
        (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
        _ => Err(Error::invalid("sslcert and sslkey go together")),
    }
}

/// With no authorities, any server is believed.
pub(crate) fn config(url: &Url, authorities: Option<Certificates>, check_name: bool) -> Result<ClientConfig> {
    let provider = crypto::aws_lc_rs::default_provider();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().flatten().cloned());
    let verifier = Verifier { authorities, roots, check_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::internal)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key)) = identity(url)? else { return Ok(builder.with_no_client_auth()) };
    let chain = read_certificates(certificate).context(|| format!("sslcert {certificate}"))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(Error::invalid);
    let config = secret.and_then(|secret| builder.with_client_auth_cert(chain, secret).map_err(Error::invalid));
    config.context(|| format!("sslkey {key}"))
}

/// Whether TLS itself was refused, by either side, so that trying again is no use.
pub(crate) fn is_refusal(error: &std::io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
}

#[derive(Debug)]
struct Verifier {
    authorities: Option<Certificates>,
    roots: RootCertStore,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(authorities) = &self.authorities {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed certificate is its own authority, which rustls would not let serve.
            if !authorities.contains(certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.check_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
