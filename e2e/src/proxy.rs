//! A plain-HTTP proxy between lull and the API server, in which a test can delay, change or refuse requests.

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::{Cluster, api::Task, block_on};

/// The way on to the API server. Requests keep their own credentials.
#[derive(Clone)]
pub struct Upstream(kube::Client);

impl Upstream {
    /// Passes a request on, and streams its answer back. That includes the WebSocket of an exec.
    pub async fn forward(&self, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        head.headers.remove(http::header::HOST);
        let client = head.extensions.remove::<OnUpgrade>();
        let Ok(body) = to_bytes(body, usize::MAX).await else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        match self.0.send(http::Request::from_parts(head, body.to_vec().into())).await {
            Ok(mut response) => {
                if let Some((client, server)) = client.zip(response.extensions_mut().remove::<OnUpgrade>()) {
                    tokio::spawn(join(client, server));
                }
                response.map(Body::new)
            }
            Err(error) => (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
        }
    }
}

async fn join(client: OnUpgrade, server: OnUpgrade) -> anyhow::Result<()> {
    tokio::io::copy_bidirectional(&mut TokioIo::new(client.await?), &mut TokioIo::new(server.await?)).await?;
    Ok(())
}

/// Accepts connections until it is dropped. Give its `url` to [`LullBuilder::server`](crate::LullBuilder::server).
pub struct Proxy {
    pub url: String,
    _server: Task,
}

impl Proxy {
    /// `handle` answers each request, usually with `upstream.forward(request).await`.
    pub fn start<F, Answer>(cluster: &Cluster, handle: F) -> Self
    where
        F: Fn(Request, Upstream) -> Answer + Clone + Send + Sync + 'static,
        Answer: Future<Output = Response> + Send + 'static,
    {
        let upstream = Upstream(cluster.anonymous_client());
        Self::serve(axum::Router::new().fallback(move |request: Request| handle(request, upstream.clone())))
    }

    /// Serves anything else on loopback, such as a mock of an alert sink.
    pub fn serve(router: axum::Router) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        let server = Task::spawn(async move { axum::serve(listener, router).await.expect("serve HTTP") });
        Self { url, _server: server }
    }
}
