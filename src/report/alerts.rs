//! Alerts to a chat or a webhook. They leave through a bounded queue and a thread of their own, so a dead sink delays
//! nothing. A sink's URL is a credential, and appears in no message.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::json;
use ureq::{
    Proxy, ProxyProtocol,
    tls::{PemItem, RootCerts, TlsConfig},
};

use super::metrics::Metrics;
use crate::model::notice::{Notice, Reason};

const QUEUE: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: usize = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Slack,
    Teams,
    GoogleChat,
    Raw,
}

/// Where messages go. It has no `Debug` on purpose.
#[derive(Clone)]
pub struct Target {
    url: http::Uri,
    proxy: Option<Proxy>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("is not a URL that begins with http:// or https://")]
    Url,
    #[error("has an ALERT_WEBHOOK_PROXY that is not an HTTP proxy's URL, such as http://proxy.example:3128")]
    Proxy,
}

impl Target {
    pub fn new(url: &str, proxy: Option<&str>) -> Result<Self, TargetError> {
        let url = url
            .trim()
            .parse::<http::Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        // The client would accept a SOCKS proxy here, and panic at the first alert.
        let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let read = |proxy| Proxy::new(proxy).ok().filter(is_http).ok_or(TargetError::Proxy);
        let proxy = proxy.map(str::trim).filter(|proxy| !proxy.is_empty()).map(read);
        Ok(Self { url: url.ok_or(TargetError::Url)?, proxy: proxy.transpose()? })
    }
}

/// One POST.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub content_type: &'static str,
    pub body: String,
}

impl Message {
    /// What `--webhook-url` gets for every change.
    pub fn webhook() -> Self {
        Self { content_type: JSON, body: json!({ "webhook": "update successful" }).to_string() }
    }

    /// `prefix` is the operator's own text, and so may hold markup; what comes from the cluster may not.
    pub fn alert(sink: Sink, prefix: Option<&str>, notice: &Notice) -> Self {
        let plain = |text: &str| match sink {
            Sink::Slack | Sink::Teams => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            // Google Chat has no escapes, and reads `<users/all>` as a mention.
            Sink::GoogleChat => text.replace('<', "\u{2039}").replace('>', "\u{203a}"),
            Sink::Raw => text.into(),
        };
        let bold = |text: &str| format!("*{}*", plain(text));
        let named = |name: &str, kind: &str, namespace: &str| {
            format!("{} of type {} in namespace {}", bold(name), bold(kind), bold(namespace))
        };
        let workload = named(&notice.workload.name, notice.workload.kind.name, &notice.workload.namespace);
        let text = match notice.source.as_ref().filter(|_| notice.reason == Reason::Reloaded) {
            // The six values stand in Reloader's order, for whatever parses them.
            Some(source) => format!(
                "{} has changed, so lull is restarting {workload}",
                named(&source.name, &source.kind.token(), &source.namespace)
            ),
            None => format!("{}: {workload}. {}", notice.reason, plain(&notice.message)),
        };
        let text = prefix.map_or(text.clone(), |prefix| format!("{prefix} : {text}"));
        let color = if notice.reason.is_warning() { "warning" } else { "good" };
        let (content_type, body) = match sink {
            Sink::Slack => (
                JSON,
                json!({ "attachments": [{ "color": color, "author_name": "lull", "text": text }] })
                    .to_string(),
            ),
            Sink::Teams | Sink::GoogleChat => (JSON, json!({ "text": text }).to_string()),
            Sink::Raw => ("text/plain", text.replace('*', "")),
        };
        Self { content_type, body }
    }
}

/// The sending end of one target's queue.
pub struct AlertSender {
    queue: mpsc::SyncSender<Message>,
    thread: thread::JoinHandle<()>,
    metrics: Arc<Metrics>,
}

impl AlertSender {
    pub fn start(target: Target, metrics: Arc<Metrics>) -> std::io::Result<Self> {
        let (queue, messages) = mpsc::sync_channel::<Message>(QUEUE);
        let counter = metrics.clone();
        let thread = thread::Builder::new().name("alerts".into()).spawn(move || {
            let agent = agent(&target);
            for message in messages {
                let result = deliver(&agent, &target, &message);
                counter.count_alert(if result.is_ok() { "sent" } else { "failed" });
                if let Err(cause) = result {
                    tracing::warn!(%cause, "an alert could not be delivered; check the webhook's URL and proxy");
                }
            }
        })?;
        Ok(Self { queue, thread, metrics })
    }

    /// Never waits.
    pub fn send(&self, message: Message) {
        if self.queue.try_send(message).is_err() {
            self.metrics.count_alert("dropped");
            tracing::warn!("an alert was dropped, since {QUEUE} are waiting for the sink");
        }
    }

    /// Waits until the queue is empty. The caller sets the limit.
    pub async fn finish(self) {
        drop(self.queue);
        while !self.thread.is_finished() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

fn agent(target: &Target) -> ureq::Agent {
    // The image holds no files, so public roots are compiled in; a private authority comes from SSL_CERT_FILE.
    let pem = std::env::var_os("SSL_CERT_FILE").and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let own: Vec<_> = ureq::tls::parse_pem(&pem)
        .filter_map(|item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None })
        .collect();
    let roots = if own.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&own) };
    #[expect(
        deprecated,
        reason = "kube uses ring too, and a second provider would double the C code in the binary"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0)
        .http_status_as_error(false);
    config
        .proxy(target.proxy.clone())
        .tls_config(tls.build())
        .user_agent(concat!("lull/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

fn deliver(agent: &ureq::Agent, target: &Target, message: &Message) -> Result<(), String> {
    let mut pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(500))
        .with_max_times(RETRIES)
        .with_jitter()
        .build();
    loop {
        let (cause, asked) =
            match agent.post(&target.url).content_type(message.content_type).send(&message.body) {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => {
                    let cause = format!("the sink answered HTTP {}", response.status().as_u16());
                    if !matches!(response.status().as_u16(), 408 | 429 | 500..) {
                        return Err(cause);
                    }
                    let asked = response
                        .headers()
                        .get(http::header::RETRY_AFTER)
                        .and_then(|value| value.to_str().ok()?.parse().ok());
                    (cause, asked.map(Duration::from_secs))
                }
                Err(error) => (describe(&error), None),
            };
        thread::sleep(pauses.next().ok_or(cause)?.max(asked.unwrap_or_default()).min(LONGEST_PAUSE));
    }
}

/// Some of the client's own messages quote the URL.
fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => format!("no answer within {}s", TIMEOUT.as_secs()),
        ureq::Error::HostNotFound => "its host is not known".into(),
        ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            "TLS failed; SSL_CERT_FILE can name a private authority".into()
        }
        ureq::Error::Io(error) => error.kind().to_string(),
        ureq::Error::ConnectProxyFailed(_) => "the proxy refused the connection".into(),
        _ => "the request failed".into(),
    }
}
