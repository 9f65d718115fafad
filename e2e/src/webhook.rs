//! A validating admission webhook on loopback that allows everything, but can keep a write waiting.

use std::sync::Arc;

use axum::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ServerConfig;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::api::{Task, Verb};
use crate::*;

const CONFIGURATION: Kind = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

#[derive(Default)]
struct State {
    reviews: usize,
    closed: bool,
}

/// Reviews the updates of one kind of the core group, in one test's namespace, until it is dropped.
pub struct Webhook {
    state: watch::Sender<State>,
    configuration: Object,
    api: Api,
    _servers: (Proxy, Task),
}

impl Webhook {
    /// Returns once the API server asks about updates of `object`.
    pub fn start(t: &Scenario, object: &Object) -> Self {
        let state = watch::Sender::<State>::default();
        let shared = state.clone();
        let server =
            Proxy::serve(axum::Router::new().fallback(move |Json(review)| answer(shared.clone(), review)));
        let (url, tls) = serve_tls(&t.cluster, &server);
        let authority = std::fs::read(t.cluster.certificate_authority()).expect("read the certificates");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [object.kind.plural()]});
        let configuration = t.create(manifest(CONFIGURATION, &t.namespace).merge(json!({"webhooks": [{
            "name": "gate.stand-in.test",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
            "rules": [rule],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }]})));
        eventually("the webhook is in force", || {
            t.request(Verb::MergePatch, &format!("{}?dryRun=All", object.path()), &json!({}));
            state.borrow().reviews > 0
        });
        Self { state, configuration, api: t.cluster.api.clone(), _servers: (server, tls) }
    }

    /// Starts `write`, runs `meanwhile` while it waits for its review, and then lets it commit. The API server waits
    /// for 30 seconds at most.
    pub fn delay(&self, write: impl FnOnce() + Send, meanwhile: impl FnOnce()) {
        self.state.send_replace(State { reviews: 0, closed: true });
        std::thread::scope(|threads| {
            threads.spawn(write);
            eventually("the write waits for its review", || self.state.borrow().reviews > 0);
            meanwhile();
            self.state.send_modify(|state| state.closed = false);
        });
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        // If this fails, what is left applies only to the namespace of a test that is over.
        let _ = self.api.try_request(Verb::Delete, &self.configuration.path(), &Value::Null);
    }
}

async fn answer(state: watch::Sender<State>, review: Value) -> Json<Value> {
    state.send_modify(|state| state.reviews += 1);
    drop(state.subscribe().wait_for(|state| !state.closed).await);
    let response = json!({"uid": review["request"]["uid"], "allowed": true});
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

/// A webhook must speak HTTPS. The certificate that the test's API server has made for itself is good for loopback.
fn serve_tls(cluster: &Cluster, plain: &Proxy) -> (String, Task) {
    let acceptor = || {
        let file = cluster.certificate_authority();
        let chain = CertificateDer::pem_file_iter(&file)?.collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_file(file.with_extension("key"))?;
        #[expect(deprecated, reason = "kube uses ring too, and a second provider would have to be compiled")]
        let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()));
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = config.with_single_cert(chain, key)?;
        anyhow::Ok(TlsAcceptor::from(Arc::new(config)))
    };
    let acceptor = acceptor().expect("load the certificate");
    let address = plain.url.trim_start_matches("http://").to_owned();
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
    let url = format!("https://{}", listener.local_addr().expect("an address"));
    let task = Task::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (handshake, address) = (acceptor.accept(client), address.clone());
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(address).await?)
                    .await
            });
        }
    });
    (url, task)
}
