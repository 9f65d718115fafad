//! A [`Proxy`] that fails on demand, as a network does (a [`Link`]) or as an API server does (a [`Fault`]).

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt};
use http::{StatusCode, header};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use crate::{Cluster, Proxy, api::Task, block_on, proxy::Upstream};

/// The state of the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Up,
    /// Connections break, silent ones too, and new ones are closed at once.
    Down,
    /// Connections, old and new, stay open and never pass another byte, even once the link is up again.
    Silent,
}

/// What happens to one request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It is refused with this code.
    Status(u16),
    /// It is refused with 429 and this `Retry-After`, in seconds.
    Throttle(u64),
    /// A watch opens, and its only event is a 410.
    Expire,
    /// It waits before it is passed on.
    Delay(Duration),
    /// It is carried out, and answered with 504.
    LoseAnswer,
    /// In its answer, the first text is replaced by the second.
    Rewrite(&'static str, &'static str),
}

/// One request that reached the proxy.
#[derive(Clone)]
pub struct Call {
    pub at: Instant,
    pub method: String,
    pub path: String,
    pub is_watch: bool,
    pub token: String,
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_watch { "WATCH" } else { &self.method };
        write!(f, "{verb} {} {:.1?} ago", self.path, self.at.elapsed())
    }
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Default)]
struct Shared {
    link: watch::Sender<Link>,
    watch_ends: watch::Sender<()>,
    rule: Mutex<Option<Rule>>,
    calls: Mutex<Vec<Call>>,
    /// When connections were made in vain.
    dead_ends: Mutex<Vec<Instant>>,
}

/// Give its `url` to [`LullBuilder::server`](crate::LullBuilder::server).
pub struct FaultProxy {
    pub url: String,
    shared: Arc<Shared>,
    _network: Task,
    _server: Proxy,
}

impl FaultProxy {
    pub fn start(cluster: &Cluster) -> Self {
        let shared = Arc::<Shared>::default();
        let (for_server, for_network) = (shared.clone(), shared.clone());
        let server =
            Proxy::start(cluster, move |request, upstream| for_server.clone().answer(request, upstream));
        let address = server.url.trim_start_matches("http://").to_owned();
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let network = Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(for_network.clone().carry(client, address.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { url, shared, _network: network, _server: server }
    }

    pub fn set_link(&self, link: Link) {
        self.shared.link.send_if_modified(|state| std::mem::replace(state, link) != link);
    }

    /// Decides the fate of each request from now on, in place of any earlier rule.
    pub fn inject(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Some(Box::new(rule));
    }

    /// Ends every open watch cleanly, so that the client resumes it and meets the rule.
    pub fn end_watches(&self) {
        self.shared.watch_ends.send_replace(());
    }

    /// Drops the rule, and brings the link up.
    pub fn heal(&self) {
        *self.shared.rule.lock().unwrap() = None;
        self.set_link(Link::Up);
    }

    /// The requests since then that `wanted` accepts.
    pub fn calls(&self, since: Instant, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.shared
            .calls
            .lock()
            .unwrap()
            .iter()
            .filter(|call| call.at >= since && wanted(call))
            .cloned()
            .collect()
    }

    /// How many requests have been made since then, with those that got no further than connecting.
    pub fn attempts(&self, since: Instant) -> usize {
        let dead_ends = self.shared.dead_ends.lock().unwrap().iter().filter(|at| **at >= since).count();
        dead_ends + self.calls(since, |_| true).len()
    }
}

impl Shared {
    async fn carry(self: Arc<Self>, mut client: TcpStream, address: String) -> std::io::Result<()> {
        let mut link = self.link.subscribe();
        let mut state = *link.borrow_and_update();
        if state == Link::Up {
            let mut server = TcpStream::connect(address).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::select! {
                biased;
                _ = link.changed() => state = *link.borrow(),
                _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
            }
        } else {
            self.dead_ends.lock().unwrap().push(Instant::now());
        }
        if state == Link::Silent {
            let mut nowhere = tokio::io::sink();
            tokio::select! {
                _ = tokio::io::copy(&mut client, &mut nowhere) => {}
                _ = link.wait_for(|state| *state == Link::Down) => {}
            }
        }
        Ok(())
    }

    async fn answer(self: Arc<Self>, request: Request, upstream: Upstream) -> Response {
        let authorization =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let call = Call {
            at: Instant::now(),
            method: request.method().to_string(),
            path: request.uri().path().to_owned(),
            is_watch: request.uri().query().is_some_and(|query| query.contains("watch=true")),
            token: authorization.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
        };
        let mut watch_ends = self.watch_ends.subscribe();
        let fault = self.rule.lock().unwrap().as_mut().and_then(|rule| rule(&call));
        let is_watch = call.is_watch;
        self.calls.lock().unwrap().push(call);

        let response = match fault {
            None => upstream.forward(request).await,
            Some(Fault::Status(code)) => refusal(code),
            Some(Fault::Throttle(seconds)) => {
                ([(header::RETRY_AFTER, seconds.to_string())], refusal(429)).into_response()
            }
            Some(Fault::Expire) => {
                format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into_response()
            }
            Some(Fault::Delay(delay)) => {
                tokio::time::sleep(delay).await;
                upstream.forward(request).await
            }
            Some(Fault::LoseAnswer) => {
                upstream.forward(request).await;
                refusal(504)
            }
            Some(Fault::Rewrite(from, to)) => rewritten(upstream.forward(request).await, from, to),
        };
        if !is_watch {
            return response;
        }
        let ended = async move { drop(watch_ends.changed().await) };
        whole_lines(response).map(|body| Body::from_stream(body.into_data_stream().take_until(ended)))
    }
}

fn status(code: u16) -> serde_json::Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "an injected fault"})
}

fn refusal(code: u16) -> Response {
    (StatusCode::from_u16(code).expect("a status code"), axum::Json(status(code))).into_response()
}

/// The same answer, in chunks that end where a line does. The API server ends each object with a newline.
fn whole_lines(mut response: Response) -> Response {
    if !response.status().is_success() {
        return response;
    }
    response.headers_mut().remove(header::CONTENT_LENGTH);
    let mut rest = Vec::new();
    response.map(|body| {
        Body::from_stream(body.into_data_stream().map_ok(move |chunk| {
            rest.extend_from_slice(&chunk);
            let after = chunk.iter().rev().position(|byte| *byte == b'\n').unwrap_or(rest.len());
            rest.drain(..rest.len() - after).collect::<Vec<_>>()
        }))
    })
}

fn rewritten(response: Response, from: &'static str, to: &'static str) -> Response {
    whole_lines(response).map(|body| {
        Body::from_stream(
            body.into_data_stream().map_ok(move |lines| String::from_utf8_lossy(&lines).replace(from, to)),
        )
    })
}
