//! Local servers for alerts to go to, and through.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use axum::routing::post;
use http::HeaderMap;
use lull_e2e::*;

/// The secret part of every sink's URL.
pub const CREDENTIAL: &str = "T000-hush";

/// Takes every POST to its URL.
pub struct Sink {
    pub url: String,
    posts: Arc<Mutex<Vec<(String, String)>>>,
    server: Proxy,
}

impl Sink {
    pub fn start() -> Self {
        let posts = Arc::new(Mutex::new(Vec::new()));
        let record = posts.clone();
        let take = move |headers: HeaderMap, body: String| {
            record.lock().unwrap().push((headers["content-type"].to_str().unwrap().to_owned(), body));
            std::future::ready(())
        };
        let server = Proxy::serve(axum::Router::new().route(&format!("/{CREDENTIAL}"), post(take)));
        Self { url: format!("{}/{CREDENTIAL}", server.url), posts, server }
    }

    /// The content type and body of each POST so far, once there are at least `count`.
    #[track_caller]
    pub fn wait_posts(&self, count: usize) -> Vec<(String, String)> {
        eventually(&format!("the sink has {count} posts"), || {
            Some(self.posts.lock().unwrap().clone()).filter(|posts| posts.len() >= count)
        })
    }

    /// An HTTP proxy for one connection, which leads here whatever it is asked for. Returns its URL, and the first
    /// line of that request.
    pub fn proxy(&self) -> (String, mpsc::Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let address = self.server.url.replace("http://", "");
        let (tell, asked) = mpsc::channel();
        thread::spawn(move || -> std::io::Result<u64> {
            let (mut client, mut sink) = (listener.accept()?.0, TcpStream::connect(address)?);
            let (mut from_client, mut from_sink) = (BufReader::new(client.try_clone()?), sink.try_clone()?);
            let head = (&mut from_client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            head.for_each(|line| drop(tell.send(line)));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            thread::spawn(move || std::io::copy(&mut from_sink, &mut client));
            std::io::copy(&mut from_client, &mut sink)
        });
        (url, asked)
    }
}
