//! The HTTP client that every outgoing connection starts from.

use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, RootCertStore};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Mozilla's root certificates. They are built in because reading the system's store would
/// cost more than a whole idle run.
pub fn public_roots() -> RootCertStore {
    webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()
}

/// A client that trusts `roots` and follows no redirects.
pub fn client(roots: RootCertStore) -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "the alternative provider takes minutes longer to compile")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default protocol versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
}
