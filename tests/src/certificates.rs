//! A certificate authority that lasts as long as a test.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// Signs the servers' certificate, which names `127.0.0.1` only, and those of clients.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    files: Vec<(&'static str, String)>,
    _folder: TempDir,
}

/// In PEM.
pub struct Identity {
    /// The certificate.
    pub certificate: String,
    /// Its private key.
    pub key: String,
}

impl Authority {
    /// An authority that nobody trusts yet.
    pub fn named(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (server, folder) = (sign(&issuer, "127.0.0.1"), tempfile::tempdir().unwrap());
        let files = [
            ("tls-ca-cert-file", issuer.pem()),
            ("tls-cert-file", server.certificate),
            ("tls-key-file", server.key),
        ];
        let write = |(directive, pem)| {
            let path = folder.path().join(directive);
            fs::write(&path, pem).unwrap();
            (directive, path.display().to_string())
        };
        Self {
            files: files.into_iter().map(write).collect(),
            issuer,
            _folder: folder,
        }
    }

    /// The authority's own certificate.
    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// The file that holds [`pem`](Self::pem).
    pub fn file(&self) -> &str {
        &self.files[0].1
    }

    /// A new client certificate.
    pub fn client(&self) -> Identity {
        sign(&self.issuer, "client")
    }

    /// The directives of a server that wants client certificates, and then these.
    pub fn config<'a>(&'a self, more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let files = self.files.iter().map(|(name, path)| (*name, path.as_str()));
        files.chain(more.iter().copied()).collect()
    }
}

fn sign(issuer: &CertifiedIssuer<'_, KeyPair>, name: &str) -> Identity {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new([name.to_owned()]).unwrap();
    Identity {
        certificate: params.signed_by(&key, issuer).unwrap().pem(),
        key: key.serialize_pem(),
    }
}
