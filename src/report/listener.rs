//! The connections to the HTTP port. Anyone who can reach it may open one, so they are few and short: lull needs its
//! file descriptors for the API server, and a probe has to get through.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, yield_now};
use tokio::time::timeout;

const MOST_CONNECTIONS: usize = 64;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const HEAD_BYTES: usize = 64 * 1024;
/// A connection serves one request. This ends one whose client does not read the answer.
const LIFETIME: Duration = Duration::from_secs(60);

struct Connection {
    task: JoinHandle<()>,
    /// Its request is whole and has no answer yet, so it waits for lull and not for its client.
    is_owed: Arc<AtomicBool>,
}

/// At the limit an old connection makes room for the new one. A queue would have a probe wait behind those that stall.
pub(super) async fn serve(mut listener: TcpListener, routes: Router) {
    let mut open = VecDeque::<Connection>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= MOST_CONNECTIONS {
            let stalled = open.iter().position(|connection| !connection.is_owed.load(Ordering::Relaxed));
            if let Some(Connection { task, .. }) = open.remove(stalled.unwrap_or(0)) {
                task.abort();
                let _ = task.await;
            }
        }
        let is_owed = Arc::new(AtomicBool::new(false));
        open.push_back(Connection {
            task: tokio::spawn(answer(stream, routes.clone(), is_owed.clone())),
            is_owed,
        });
        // A request that has come with its connection is read before a flood of others can push it out.
        yield_now().await;
    }
}

async fn answer(stream: TcpStream, routes: Router, is_owed: Arc<AtomicBool>) {
    let (routes, is_owed) = (TowerToHyperService::new(routes), &is_owed);
    let service = service_fn(move |request| {
        is_owed.store(true, Ordering::Relaxed);
        let response = routes.call(request);
        async move {
            let response = response.await;
            is_owed.store(false, Ordering::Relaxed);
            response
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(HEAD_BYTES)
        .keep_alive(false);
    let _ = timeout(LIFETIME, http.serve_connection(TokioIo::new(stream), service)).await;
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use futures::StreamExt;
    use futures::stream::FuturesUnordered;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::{mpsc, oneshot};

    use super::*;

    const HALF: &str = "GET / HTTP/1.1\r\nHost: lu";
    const WHOLE: &str = "GET / HTTP/1.1\r\nHost: lull\r\n\r\n";

    /// A port on which each request waits for the test to answer it.
    struct Port {
        address: std::net::SocketAddr,
        asked: mpsc::Receiver<oneshot::Sender<()>>,
    }

    impl Port {
        async fn start() -> Self {
            let (listener, (ask, asked)) =
                (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::channel(1));
            let address = listener.local_addr().unwrap();
            let handler = move || async move {
                let (question, answer) = oneshot::channel();
                ask.send(question).await.unwrap();
                answer.await.unwrap();
            };
            tokio::spawn(serve(listener, Router::new().route("/", get(handler))));
            Self { address, asked }
        }

        async fn send(&self, text: &str) -> TcpStream {
            let mut stream = TcpStream::connect(self.address).await.unwrap();
            let _ = stream.write_all(text.as_bytes()).await;
            stream
        }
    }

    /// All that comes until lull closes the connection, which it has to do well within [`LIFETIME`].
    async fn rest(mut stream: TcpStream) -> String {
        let mut text = String::new();
        let _ = timeout(LIFETIME / 2, stream.read_to_string(&mut text)).await.unwrap();
        text
    }

    #[tokio::test]
    async fn half_sent_requests_make_room_for_probes_and_are_closed() {
        let mut port = Port::start().await;
        let early = port.send(WHOLE).await;
        let early_question = port.asked.recv().await.unwrap();
        let mut stalled = Vec::new();
        for text in ["", HALF].into_iter().cycle().take(4 * MOST_CONNECTIONS) {
            stalled.push(port.send(text).await);
        }
        let late = port.send(WHOLE).await;
        for question in [port.asked.recv().await.unwrap(), early_question] {
            question.send(()).unwrap();
        }
        for probe in [early, late] {
            assert!(rest(probe).await.starts_with("HTTP/1.1 200"));
        }

        let is_open = |stream: &&TcpStream| {
            stream.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        assert!(stalled.iter().filter(is_open).count() <= MOST_CONNECTIONS);
        let answers: Vec<_> = stalled.into_iter().map(rest).collect::<FuturesUnordered<_>>().collect().await;
        assert_eq!(answers.concat(), "");
    }

    #[tokio::test]
    async fn a_head_that_is_too_long_is_refused() {
        let port = Port::start().await;
        let stream = port.send(&format!("{HALF}{}", "l".repeat(HEAD_BYTES - HALF.len()))).await;
        assert!(rest(stream).await.starts_with("HTTP/1.1 431"));
    }
}
