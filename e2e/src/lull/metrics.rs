//! Reads lull's HTTP port.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    time::Duration,
};

/// The status code and body of a GET.
pub fn http_get(address: &str, path: &str) -> io::Result<(u16, String)> {
    // The address of a pod that has just gone refuses nothing, and the kernel would try it for two minutes.
    let mut stream =
        TcpStream::connect_timeout(&address.parse().map_err(io::Error::other)?, Duration::from_secs(5))?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    // HTTP/1.0 has no chunks, and ends the body by closing the connection.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let parts = answer.split_once("\r\n\r\n");
    let parsed =
        parts.and_then(|(head, body)| Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned())));
    parsed.ok_or_else(|| io::Error::other(format!("not an HTTP answer: {answer:?}")))
}

/// One scrape of `/metrics`.
#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the samples that have this name and these labels, or `None` if there are none.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let sample = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            let matches = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            matches.then(|| value.parse::<f64>().ok())?
        };
        self.0.lines().filter_map(sample).reduce(|sum, value| sum + value)
    }

    /// Like [`Metrics::get`], with 0 for a series that is absent.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.get(name, labels).unwrap_or_default()
    }
}
