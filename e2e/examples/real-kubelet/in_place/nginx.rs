//! nginx as an app. It serves HTTPS with the certificate in its first volume, and is asked which one that is.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lull_e2e::process::{run, scratch_dir};
use lull_e2e::tools::NGINX;
use lull_e2e::*;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::app::of_image;
use super::rootfs::Rootfs;

const IMAGE: &str = "docker.io/library/nginx:local";
const HOST: &str = "shop.test";

static CERTIFICATES: LazyLock<[Certificate; 2]> =
    LazyLock::new(|| ["first", "second"].map(|name| Certificate::new(name).expect("make a certificate")));

struct Certificate {
    name: &'static str,
    pem: String,
    der: CertificateDer<'static>,
    key: String,
}

impl Certificate {
    fn new(name: &'static str) -> Result<Self> {
        let folder = scratch_dir("certificate");
        let mut openssl = Command::new("openssl");
        openssl.current_dir(&folder).args("req -x509 -nodes -newkey ec -keyout key -out pem".split(' '));
        openssl.args(["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", &format!("/CN={name}")]);
        openssl.args([
            "-addext",
            &format!("subjectAltName=DNS:{HOST}"),
            "-addext",
            "basicConstraints=CA:FALSE",
        ]);
        run(&mut openssl)?;
        let (pem, key) = (fs::read_to_string(folder.join("pem"))?, fs::read_to_string(folder.join("key"))?);
        Ok(Self { name, der: CertificateDer::from_pem_slice(pem.as_bytes())?, pem, key })
    }
}

/// Like nginx's official image, it has `kill` only as a part of its shell.
pub fn image() -> Result<PathBuf> {
    let rootfs = Rootfs::with_commands(&["sh", "sha256sum"])?.program("nginx", &NGINX.path())?;
    rootfs.file("/nginx.conf", include_str!("nginx.conf"))?.build(IMAGE)
}

/// It has no volume yet.
pub fn manifest() -> Manifest {
    of_image("nginx", IMAGE, "SIGHUP", json!({"command": ["nginx", "-e", "stderr", "-c", "/nginx.conf"]}))
}

/// The Secret `tls`, with the certificate `first` or `second`.
pub fn tls(name: &str) -> Manifest {
    let certificate = CERTIFICATES.iter().find(|it| it.name == name).expect("a known certificate");
    secret("tls", &[("tls.crt", &certificate.pem), ("tls.key", &certificate.key)])
}

/// Makes one whole request on a new connection, and returns the name of the certificate that it was shown.
pub fn certificate(address: &str) -> Result<String> {
    let mut roots = RootCertStore::empty();
    CERTIFICATES.iter().try_for_each(|it| roots.add(it.der.clone()))?;
    #[expect(deprecated, reason = "kube uses ring too, and a second provider would have to be compiled")]
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config =
        config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    let socket = TcpStream::connect((address, 8443))?;
    socket.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut stream = StreamOwned::new(ClientConnection::new(Arc::new(config), HOST.try_into()?)?, socket);
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "nginx answered {answer:?}");
    let shown = stream.conn.peer_certificates().and_then(<[_]>::first);
    Ok(CERTIFICATES
        .iter()
        .find(|it| Some(&it.der) == shown)
        .context("an unknown certificate")?
        .name
        .to_owned())
}
