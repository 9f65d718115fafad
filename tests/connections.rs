//! How the commands reach a cluster, and alerts their sink: proxies, credentials and certificates. Every server here is
//! a mock on the loopback interface.
#![cfg(test)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, mpsc};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use lull::report::alerts::{AlertSender, Message, Target};
use lull::report::metrics::Metrics;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

struct Mock {
    address: SocketAddr,
    /// The head of each request.
    heads: mpsc::Receiver<String>,
}

/// One connection's requests, and where their heads are noted.
struct Exchange<S>(S, mpsc::Sender<String>);

impl<S: Read + Write> Exchange<S> {
    fn request(&mut self) -> io::Result<()> {
        let mut stream = BufReader::new(&mut self.0);
        let lines = stream.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = lines.collect::<io::Result<Vec<_>>>()?;
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap_or(0)])?;
        self.1.send(head.join("\n")).map_err(io::Error::other)
    }

    fn answer(mut self, body: &Value) -> io::Result<()> {
        self.request()?;
        let length = body.to_string().len();
        write!(self.0, "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}")?;
        self.0.flush()
    }
}

impl Mock {
    fn start(serve: impl Fn(Exchange<TcpStream>) -> io::Result<()> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (note, heads)) = (listener.local_addr().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(serve(Exchange(stream, note.clone()))))
        });
        Self { address, heads }
    }

    /// As an API server, it has no objects.
    fn plain() -> Self {
        Self::start(|exchange| exchange.answer(&json!({"items": []})))
    }

    /// Its certificate is self-signed, and is left at `directory/certs/mock.pem`.
    fn tls(directory: &Path, body: impl Fn(SocketAddr) -> Value + Send + 'static) -> Self {
        std::fs::create_dir(directory.join("certs")).unwrap();
        let args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certs/mock.pem \
                    -subj /CN=mock -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let made = Command::new("openssl").args(args.split(' ')).current_dir(directory).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let certificate = CertificateDer::from_pem_file(directory.join("certs/mock.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(directory.join("key.pem")).unwrap();
        #[expect(deprecated, reason = "ring is the one provider, as in lull itself")]
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key);
        let config = Arc::new(config.unwrap());
        Self::start(move |Exchange(stream, note)| {
            let body = body(stream.local_addr()?);
            Exchange(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), note)
                .answer(&body)
        })
    }

    fn heads(&self) -> Vec<String> {
        self.heads.try_iter().collect()
    }
}

/// Runs `lull status`, which has to get as far as finding that the cluster has no ledger.
#[track_caller]
fn status(cluster: Value, user: Value, variables: &[(&str, &str)]) {
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let mut lull = Command::new(env!("CARGO_BIN_EXE_lull"));
    lull.arg("status").env_clear().env("KUBECONFIG", file.path()).envs(variables.iter().copied());
    let said = String::from_utf8(lull.output().unwrap().stderr).unwrap();
    assert!(said.contains("found no ledger"), "{said}");
}

#[test]
fn a_command_goes_through_the_kubeconfig_s_socks_proxy() {
    let api = Mock::plain();
    // RFC 1928, with no authentication. It answers in the API server's place.
    let proxy = Mock::start(move |mut exchange| {
        let (mut greeting, mut connect) = ([0; 3], [0; 10]);
        exchange.0.read_exact(&mut greeting)?;
        exchange.0.write_all(&[5, 0])?;
        exchange.0.read_exact(&mut connect)?;
        let [high, low] = api.address.port().to_be_bytes();
        assert_eq!((greeting, connect), ([5, 1, 0], [5, 1, 0, 1, 127, 0, 0, 1, high, low]));
        exchange.0.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0])?;
        exchange.answer(&json!({"items": []}))
    });
    let (server, proxy_url) = (format!("http://{}", api.address), format!("socks5://{}", proxy.address));
    status(json!({"server": server, "proxy-url": proxy_url}), json!({}), &[]);
    assert_eq!((proxy.heads().len(), api.heads().len()), (1, 0));
}

#[test]
fn empty_entries_in_no_proxy_are_skipped() {
    for exempt in [("NO_PROXY", "127.0.0.1,"), ("no_proxy", ",example.invalid, ,127.0.0.0/8")] {
        let (api, proxy) = (Mock::plain(), Mock::plain());
        let variables = [exempt, ("HTTPS_PROXY", &format!("http://{}", proxy.address))];
        status(json!({"server": format!("http://{}", api.address)}), json!({}), &variables);
        assert_eq!((proxy.heads().len(), api.heads().len()), (0, 1));
    }
}

#[test]
fn an_expired_oidc_token_is_refreshed() {
    let token =
        |expiry: u64| format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()));
    let (expired, fresh, directory) = (token(1), token(4_000_000_000), tempfile::tempdir().unwrap());
    let issued = fresh.clone();
    // One body serves as the discovery document and as the token endpoint's answer.
    let issuer = Mock::tls(
        directory.path(),
        move |own| json!({"token_endpoint": format!("https://{own}/token"), "id_token": issued}),
    );
    let config = json!({
        "idp-issuer-url": format!("https://{}", issuer.address),
        "client-id": "kubectl", "client-secret": "secret", "id-token": expired, "refresh-token": "refresh",
    });
    let (api, authority) = (Mock::plain(), directory.path().join("certs/mock.pem"));
    status(
        json!({"server": format!("http://{}", api.address)}),
        json!({"auth-provider": {"name": "oidc", "config": config}}),
        &[("SSL_CERT_FILE", authority.to_str().unwrap())],
    );
    assert!(issuer.heads()[1].starts_with("POST /token "));
    assert!(api.heads()[0].contains(&format!("authorization: Bearer {fresh}")));
}

async fn alert(url: &str, proxy: Option<&str>) {
    let sender = AlertSender::start(Target::new(url, proxy).unwrap(), Arc::new(Metrics::new(false))).unwrap();
    sender.send(Message::webhook());
    sender.finish().await;
}

#[tokio::test]
async fn credentials_in_a_sink_s_and_a_proxy_s_url_are_decoded() {
    // It answers in the sink's place once the tunnel is open.
    let proxy = Mock::start(|mut exchange| {
        exchange.request()?;
        exchange.0.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        exchange.answer(&Value::Null)
    });
    let bypassed = Mock::plain();
    let sink = bypassed.address;
    alert(
        &format!("http://a%40b:p%3A%2F%25@{sink}/hook?sig=a%2Fb"),
        Some(&format!("me:p%40ss@{}", proxy.address)),
    )
    .await;

    let [tunnel, post] = &proxy.heads()[..] else { panic!("expected a CONNECT and a POST") };
    let basic = |header, login| format!("{header}: Basic {}", STANDARD.encode(login));
    assert!(
        tunnel.starts_with(&format!("CONNECT {sink} "))
            && tunnel.contains(&basic("Proxy-Authorization", "me:p@ss")),
        "{tunnel}"
    );
    assert!(
        post.starts_with("POST /hook?sig=a%2Fb ") && post.contains(&basic("authorization", "a@b:p:/%")),
        "{post}"
    );
    assert!(post.contains(&format!("host: {sink}")) && !post.to_lowercase().contains("proxy-"), "{post}");
}

/// The system's store is found through the environment, so the alert is sent by a second run of this test.
#[tokio::test]
async fn a_sink_is_trusted_only_if_the_system_or_ssl_cert_file_has_its_authority() {
    if let Ok(url) = std::env::var("SINK_URL") {
        return alert(&url, None).await;
    }
    let directory = tempfile::tempdir().unwrap();
    let sink = Mock::tls(directory.path(), |_| Value::Null);
    let odd = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    std::fs::write(directory.path().join("certs/odd.pem"), odd).unwrap();
    let rows = [
        ("SSL_CERT_DIR", "certs", 1),
        ("SSL_CERT_FILE", "certs/mock.pem", 1),
        ("SSL_CERT_FILE", "certs/odd.pem", 0),
    ];
    for (variable, path, posts) in rows {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.arg("a_sink_is_trusted_only").env_clear().env(variable, directory.path().join(path));
        let ran = test.env("SINK_URL", format!("https://{}/hook", sink.address)).output().unwrap();
        assert_eq!((ran.status.success(), sink.heads().len()), (true, posts), "{path}: {ran:?}");
    }
}
