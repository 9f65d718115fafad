//! Loads that are small in all but one respect, on the real control plane.

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;

use lull_e2e::{api::Verb, *};

use crate::load::{filler, send_all};
use crate::replica::Replica;

const HALF_SENT: usize = 1020;

pub fn run(lull: &Path) {
    let cluster = Cluster::private(ClusterOptions::default());
    let api = &cluster.api;
    for name in ["lull", "large"] {
        api.create(manifest(NAMESPACE, name));
    }
    let start = |flag: &str| {
        let mut replica = Replica::start(lull, &cluster.kubeconfig, &[flag]);
        replica.await_ready();
        replica
    };
    let row = |load: &str, mut replica: Replica| {
        println!("| {load} | {} | {} |", replica.memory(), replica.process.open_files());
    };
    println!("| Load | Memory; peak | Open files |\n|---|--:|--:|");

    let mut created = 0;
    for count in [16, 400] {
        let namespace = |number| manifest(NAMESPACE, &format!("team-{number}")).label("selected", "true").0;
        send_all(api, (created..count).map(|number| (Verb::Post, NAMESPACE.path(""), namespace(number))));
        created = count;
        row(&format!("{count} empty namespaces under a selector"), start("--namespace-selector=selected"));
    }

    let (small, large) = (filler(100), filler(900_000));
    for (prefix, count, value) in [("a", 20, small), ("b", 100, large)] {
        let body = |number| config_map(&format!("{prefix}-{number}"), &[("key", &value)]).0;
        send_all(api, (0..count).map(|number| (Verb::Post, CONFIG_MAP.path("large"), body(number))));
    }
    row("20 small ConfigMaps, then 100 of 900 kB", start("--namespaces=large"));

    let replica = start("--namespaces=team-0");
    let half_sent = |_| {
        let mut stream =
            TcpStream::connect(replica.address.to_string()).expect("connect; raise `ulimit -n` if need be");
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: lu").expect("send");
        stream
    };
    let _held: Vec<_> = (0..HALF_SENT).map(half_sent).collect();
    assert!(replica.is_ready(), "the probe was not answered");
    row(&format!("{HALF_SENT} half-sent HTTP requests, and a probe that is answered"), replica);
}
