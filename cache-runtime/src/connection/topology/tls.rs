//! Certificates, checked when the cache is built and not at each connection.

use std::sync::Arc;

use redis::{Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, TlsCertificates};
use rustls::{
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use crate::Error;

/// All in PEM.
#[derive(Clone, Default)]
pub(crate) struct Certificates {
    pub(crate) ca: Option<Vec<u8>>,
    /// A certificate chain and its private key.
    pub(crate) client: Option<(Vec<u8>, Vec<u8>)>,
}

impl Certificates {
    pub(super) fn apply(&self, info: ConnectionInfo) -> Result<ConnectionInfo, Error> {
        if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            if self.ca.is_none() && self.client.is_none() {
                return Ok(info);
            }
            return Err(Error::invalid_input(
                "TLS certificates are set, but the URL asks for no TLS: \
                 start it with rediss://, rediss+cluster:// or rediss+sentinel://",
            ));
        }
        let provider = provider();
        if let Some(ca) = &self.ca {
            chain("tls_ca", ca)?;
        }
        if let Some((certificate, key)) = &self.client {
            check_identity(certificate, key, &provider)?;
        }
        let identity = |(client_cert, client_key)| ClientTlsConfig {
            client_cert,
            client_key,
        };
        let certificates = TlsCertificates {
            client_tls: self.client.clone().map(identity),
            root_cert: self.ca.clone(),
        };
        let client = Client::build_with_tls(info, certificates)
            .map_err(|cause| Error::invalid_input(format!("`tls_ca` can't be used: {cause}")))?;
        Ok(client.get_connection_info().clone())
    }
}

/// redis-rs uses the process's default, and rustls panics if there is none and two are compiled in.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is far quicker to build than aws-lc"
)]
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| {
        let first = ring::default_provider().install_default();
        first
            .err()
            .unwrap_or_else(|| ring::default_provider().into())
    })
}

fn chain(setting: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
        Error::invalid_input(format!(
            "`{setting}` found no PEM certificate: give it the file's contents, \
             with the line -----BEGIN CERTIFICATE-----"
        ))
    })
}

fn check_identity(certificate: &[u8], key: &[u8], provider: &CryptoProvider) -> Result<(), Error> {
    let chain = chain("tls_client_certificate", certificate)?;
    // The parser's own message may quote the key.
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
        Error::invalid_input("`tls_client_certificate` found no unencrypted PEM private key")
    })?;
    match CertifiedKey::from_der(chain, key, provider) {
        Ok(_) => Ok(()),
        Err(cause) => Err(Error::invalid_input(format!(
            "`tls_client_certificate` can't use this key with this certificate: {cause}"
        ))),
    }
}
