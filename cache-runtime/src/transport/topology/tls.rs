//! Certificates, checked when the cache is built and not at each connection.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};

use super::unverified::AnyCertificate;
use crate::{error::Error, transport::address::Tls};

/// The certificates and the key are in PEM.
#[derive(Clone, Default)]
pub(crate) struct Certificates {
    pub(crate) ca: Option<Vec<u8>>,
    /// A certificate chain and its private key.
    pub(crate) client: Option<(Vec<u8>, Vec<u8>)>,
    pub(crate) server_name: Option<String>,
    pub(crate) accepts_any_server: bool,
}

impl Certificates {
    pub(super) fn settings(&self, is_tls: bool) -> Result<Option<Tls>, Error> {
        if is_tls {
            return Ok(Some(Tls {
                config: self.config()?.into(),
                server_name: self.server_name.as_deref().map(server_name).transpose()?,
            }));
        }
        let has_certificates = self.ca.is_some() || self.client.is_some();
        if has_certificates || self.server_name.is_some() || self.accepts_any_server {
            return Err(Error::invalid_input(
                "TLS settings are given, but the URL doesn't use TLS: \
                 start it with rediss://, rediss+cluster:// or rediss+sentinel://",
            ));
        }
        Ok(None)
    }

    fn config(&self) -> Result<ClientConfig, Error> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|cause| {
                Error::invalid_input(format!("TLS can't be set up: {cause}")).caused_by(cause)
            })?;
        let config = match (self.accepts_any_server, &self.ca) {
            (false, _) => config.with_root_certificates(self.roots()?),
            (true, None) => {
                let verifier = AnyCertificate(provider().signature_verification_algorithms);
                (config.dangerous()).with_custom_certificate_verifier(Arc::new(verifier))
            }
            (true, Some(_)) => {
                return Err(Error::invalid_input(
                    "`tls_ca` would be ignored, because `danger_accept_any_tls_certificate` is on: drop one of them",
                ));
            }
        };
        let Some((certificate, key)) = &self.client else {
            return Ok(config.with_no_client_auth());
        };
        let chain = chain("tls_client_certificate", certificate)?;
        // The parser's own message may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            Error::invalid_input("`tls_client_certificate` found no unencrypted PEM private key")
        })?;
        config.with_client_auth_cert(chain, key).map_err(|cause| {
            let message = format!(
                "`tls_client_certificate` can't use this key with this certificate: {cause}"
            );
            Error::invalid_input(message).caused_by(cause)
        })
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        let Some(ca) = &self.ca else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            return Ok(roots);
        };
        for certificate in chain("tls_ca", ca)? {
            let unusable = |cause| Error::invalid_input(format!("`tls_ca` can't be used: {cause}"));
            roots.add(certificate).map_err(unusable)?;
        }
        Ok(roots)
    }
}

fn server_name(name: &str) -> Result<ServerName<'static>, Error> {
    name.trim().to_owned().try_into().map_err(|cause| {
        let message =
            "`tls_server_name` takes a host name or an IP address, with no scheme or port";
        Error::invalid_input(message).caused_by(cause)
    })
}

/// `ring`, unless the program has chosen a default. Installing `ring` would make the program's own later choice fail.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is far quicker to build than aws-lc"
)]
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| ring::default_provider().into())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_up_tls_installs_no_provider() {
        Certificates::default().config().unwrap();
        assert!(CryptoProvider::get_default().is_none());
    }
}
