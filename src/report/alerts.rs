//! Alerts to a chat or a webhook. They leave through a bounded queue and a task of their own, so a dead sink delays
//! nothing. A sink's URL is a credential, and appears in no message.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::{Request, Uri, header};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::metrics::Metrics;
use crate::model::{Notice, Reason};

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

/// Where alerts go, and how they read.
pub struct Alerts {
    pub target: Target,
    pub sink: Sink,
    pub prefix: Option<String>,
}

/// Where messages go. It has no `Debug` on purpose.
#[derive(Clone)]
pub struct Target {
    url: Uri,
    proxy: Option<Uri>,
}

impl Target {
    /// An error completes a sentence about the URL's flag or variable.
    pub fn new(url: &str, proxy: Option<&str>) -> Result<Self, &'static str> {
        let parse = |url: &str| {
            url.parse().ok().filter(|url: &Uri| matches!(url.scheme_str(), Some("http" | "https")))
        };
        let url = parse(url.trim()).ok_or("is not a URL that begins with http:// or https://")?;
        let proxy = proxy.map(str::trim).filter(|proxy| !proxy.is_empty()).map(|proxy| {
            parse(&format!("{}{proxy}", if proxy.contains("://") { "" } else { "http://" }))
                .ok_or("has an ALERT_WEBHOOK_PROXY that is not an HTTP proxy's URL, such as http://proxy.example:3128")
        });
        Ok(Self { url, proxy: proxy.transpose()? })
    }

    /// kube's client is hyper with TLS, proxies and basic authentication. Made like this, it knows nothing of a cluster.
    fn client(&self) -> Result<Client, Box<dyn Error + Send + Sync>> {
        let authority = self.url.authority().map_or("", |authority| authority.as_str());
        let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let mut config =
            Config::new(format!("{}://{host}", self.url.scheme_str().unwrap_or_default()).parse()?);
        (config.proxy_url, config.root_cert, config.default_retry) =
            (self.proxy.clone(), Some(roots()), false);
        if !login.is_empty() {
            let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            config.auth_info.username = Some(decode(user));
            config.auth_info.password = Some(decode(password).into());
        }
        Ok(Client::try_from(config)?)
    }
}

/// The system's authorities, and the public ones, which are compiled in because the image holds no files. Those in
/// `SSL_CERT_FILE` take the place of both.
fn roots() -> Vec<Vec<u8>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    // System stores hold odd certificates, and the client would refuse the whole list for one of them.
    roots.retain(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok());
    if roots.is_empty() || std::env::var_os("SSL_CERT_FILE").is_none() {
        roots.extend_from_slice(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    }
    roots.iter().map(|root| root.to_vec()).collect()
}

/// News that has to stand out, so each sink shows it in colour.
#[derive(Clone, Copy)]
enum Signal {
    Red,
    Green,
}

impl Signal {
    fn of(reason: Reason) -> Option<Self> {
        match reason {
            Reason::RolloutStuck | Reason::RestartUndone | Reason::SpreadHalted => Some(Self::Red),
            Reason::Recovered => Some(Self::Green),
            _ => None,
        }
    }

    /// The sink's name for the colour. Where messages are plain text, it is a coloured circle.
    fn on(self, sink: Sink) -> &'static str {
        match (self, sink) {
            (Self::Red, Sink::Slack) => "danger",
            (Self::Red, Sink::Teams) => "attention",
            (Self::Red, Sink::GoogleChat | Sink::Raw) => "\u{1f534}",
            (Self::Green, Sink::Slack | Sink::Teams) => "good",
            (Self::Green, Sink::GoogleChat | Sink::Raw) => "\u{1f7e2}",
        }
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
            Sink::Slack => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            // Google Chat has no escapes, and reads `<users/all>` as a mention.
            Sink::GoogleChat => text.replace('<', "\u{2039}").replace('>', "\u{203a}"),
            Sink::Teams | Sink::Raw => text.into(),
        };
        let bold = |text: &str| if sink == Sink::Teams { text.into() } else { format!("*{}*", plain(text)) };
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
        let prefixed = prefix.map_or(text.clone(), |prefix| format!("{prefix} : {text}"));
        let color = Signal::of(notice.reason).map(|signal| signal.on(sink));
        // The circle comes last, so that a program still finds the prefix and the reason at the start.
        let circled = || color.map_or(prefixed.clone(), |circle| format!("{prefixed} {circle}"));
        let body = match sink {
            Sink::Slack => {
                let color = color.unwrap_or(if notice.reason.is_warning() { "warning" } else { "good" });
                json!({ "attachments": [{ "color": color, "author_name": "lull", "text": prefixed }] })
            }
            Sink::Teams => teams_message(prefix, &text, color),
            Sink::GoogleChat => json!({ "text": circled() }),
            Sink::Raw => return Self { content_type: "text/plain", body: circled().replace('*', "") },
        };
        Self { content_type: JSON, body: body.to_string() }
    }
}

/// A Workflows webhook accepts any JSON, but posts only Adaptive Cards. A `TextBlock` reads Markdown, and a `TextRun`
/// does not.
fn teams_message(prefix: Option<&str>, text: &str, color: Option<&str>) -> Value {
    let prefix = prefix.map(|prefix| json!({ "type": "TextBlock", "text": prefix, "wrap": true }));
    let mut run = json!({ "type": "TextRun", "text": text });
    color.iter().for_each(|color| run["color"] = (*color).into());
    let text = json!({ "type": "RichTextBlock", "inlines": [run] });
    let body: Vec<_> = prefix.into_iter().chain([text]).collect();
    let card = json!({ "$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.2", "body": body });
    json!({ "type": "message", "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card }] })
}

/// The sending end of one target's queue.
pub struct AlertSender {
    queue: mpsc::Sender<Message>,
    task: JoinHandle<()>,
    metrics: Arc<Metrics>,
}

impl AlertSender {
    pub fn start(target: Target, metrics: Arc<Metrics>) -> io::Result<Self> {
        let (queue, mut messages) = mpsc::channel(QUEUE);
        let (client, counter) = (target.client().map_err(io::Error::other)?, metrics.clone());
        let task = tokio::spawn(async move {
            while let Some(message) = messages.recv().await {
                let result = deliver(&client, &target.url, &message).await;
                counter.count_alert(if result.is_ok() { "sent" } else { "failed" });
                if let Err(cause) = result {
                    tracing::warn!(%cause, "an alert could not be delivered; check the webhook's URL and proxy");
                }
            }
        });
        Ok(Self { queue, task, metrics })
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
        let _ = self.task.await;
    }
}

async fn deliver(client: &Client, url: &Uri, message: &Message) -> Result<(), String> {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500));
    let mut pauses = pauses.with_max_times(RETRIES).with_jitter().build();
    loop {
        let request = Request::post(url)
            .header(header::CONTENT_TYPE, message.content_type)
            .header(header::USER_AGENT, concat!("lull/", env!("CARGO_PKG_VERSION")))
            .body(message.body.clone().into_bytes().into());
        let (cause, asked) =
            match timeout(TIMEOUT, client.send(request.map_err(|error| error.to_string())?)).await {
                Ok(Ok(response)) => {
                    let code = response.status().as_u16();
                    let cause = format!("the sink answered HTTP {code}");
                    match code {
                        200..300 => return Ok(()),
                        408 | 429 | 500.. => (cause, response.headers().get(header::RETRY_AFTER).cloned()),
                        _ => return Err(cause),
                    }
                }
                Ok(Err(error)) => (describe(&error), None),
                Err(_) => (format!("no answer within {}s", TIMEOUT.as_secs()), None),
            };
        let asked = asked.and_then(|value| value.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        sleep(pauses.next().ok_or(cause)?.max(asked.unwrap_or_default()).min(LONGEST_PAUSE)).await;
    }
}

/// The innermost cause. That of a TLS failure can quote the sink's host, so it is replaced.
fn describe(error: &(dyn Error + 'static)) -> String {
    match (error.downcast_ref().map(io::Error::kind), error.source()) {
        (Some(io::ErrorKind::InvalidData | io::ErrorKind::Other), _) => {
            "TLS failed; SSL_CERT_FILE can name a private authority".into()
        }
        (_, Some(cause)) => describe(cause),
        (_, None) => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{WorkloadId, WorkloadKind};

    #[test]
    fn a_failure_is_red_and_a_recovery_green_in_every_sink() {
        let body = |sink, reason| {
            let workload = WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web");
            let notice = Notice { workload, uid: "u".into(), reason, message: "why".into(), source: None };
            Message::alert(sink, None, &notice).body
        };
        for (sink, red, green) in [
            (Sink::Slack, r#""color":"danger""#, r#""color":"good""#),
            (Sink::Teams, r#""color":"attention""#, r#""color":"good""#),
            (Sink::GoogleChat, "\u{1f534}", "\u{1f7e2}"),
            (Sink::Raw, "\u{1f534}", "\u{1f7e2}"),
        ] {
            let colors = |reason| [red, green].map(|color| body(sink, reason).contains(color));
            for reason in [Reason::RolloutStuck, Reason::RestartUndone, Reason::SpreadHalted] {
                assert_eq!(colors(reason), [true, false], "{sink:?} {reason}");
            }
            assert_eq!(colors(Reason::Recovered), [false, true], "{sink:?}");
            assert_eq!(colors(Reason::ApprovalNeeded), [false, false], "{sink:?}");
        }
    }
}
