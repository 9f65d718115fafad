//! The node's network, which exists only in its own namespace: a bridge, and stand-ins for kube-proxy and DNS.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Command,
};

use anyhow::Result;
use lull_e2e::{Value, api::Task, block_on, json, process::run};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

/// The pods' gateway, their DNS server, and the answer to every name.
pub const NODE: Ipv4Addr = Ipv4Addr::new(10, 88, 0, 1);
/// The address of the Service `kubernetes`: the first of its range.
pub const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub const SERVICE_RANGE: &str = "10.96.0.0/24";

/// Makes the bridge, and returns the CNI configuration that joins pods to it.
pub fn set_up() -> Result<Value> {
    for step in [
        "link set lo up",
        "link add pods type bridge",
        &format!("address add {NODE}/24 dev pods"),
        &format!("address add {API_SERVICE}/32 dev pods"),
        "link set pods up",
    ] {
        run(Command::new("ip").args(step.split(' ')))?;
    }
    let routes = json!([{"dst": "0.0.0.0/0", "gw": NODE}]);
    let ipam = json!({"type": "host-local", "subnet": "10.88.0.0/24", "routes": routes});
    Ok(
        json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "ipam": ipam}]}),
    )
}

/// Lets pods reach the server on loopback that a URL names, at another address.
pub fn forward(from: (Ipv4Addr, u16), url: &str) -> Result<Task> {
    let to: SocketAddr = url.rsplit('/').next().unwrap_or(url).parse()?;
    let listener = block_on(TcpListener::bind(from))?;
    Ok(Task::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await
            });
        }
    }))
}

/// Answers every question for an IPv4 address with [`NODE`].
pub fn serve_dns() -> Result<Task> {
    let socket = block_on(UdpSocket::bind((NODE, 53)))?;
    Ok(Task::spawn(async move {
        let mut question = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut question).await {
            if let Some(answer) = answer(&question[..length]) {
                let _ = socket.send_to(&answer, client).await;
            }
        }
    }))
}

/// See RFC 1035, section 4.1.
fn answer(question: &[u8]) -> Option<Vec<u8>> {
    const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];
    let (id, name_and_type) = (question.get(..2)?, question.get(12..)?);
    let wants_ipv4 = name_and_type.ends_with(&TYPE_A_CLASS_IN);
    let flags_and_counts = [0x81, 0x80, 0, 1, 0, u8::from(wants_ipv4), 0, 0, 0, 0];
    let mut answer = [id, &flags_and_counts, name_and_type].concat();
    if wants_ipv4 {
        let (same_name, lifetime, length) = ([0xc0, 12], [0, 0, 0, 60], [0, 4]);
        answer.extend([&same_name[..], &TYPE_A_CLASS_IN, &lifetime, &length, &NODE.octets()].concat());
    }
    Some(answer)
}
