//! A closed-loop HTTP load. It shares the server's cores, so requests are rendered beforehand
//! and each costs one write and one read.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value as Json;

use crate::workload::Workload;

pub fn run(address: SocketAddr, connections: usize, mut workload: Workload) -> Result<Json> {
    let mut requests = Vec::new();
    for event in &mut workload {
        let body = serde_json::to_string(&event)?;
        requests.push(format!(
            "POST /v1/events HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        ));
    }
    let next = AtomicUsize::new(0);
    let take = || requests.get(next.fetch_add(1, Ordering::Relaxed));

    let started = Instant::now();
    let mut latencies = thread::scope(|scope| {
        let clients: Vec<_> =
            (0..connections.max(1)).map(|_| scope.spawn(|| client(address, take))).collect();
        let ends = clients.into_iter().map(|client| client.join().expect("clients do not panic"));
        ends.collect::<Result<Vec<_>>>()
    })?
    .concat();
    let seconds = started.elapsed().as_secs_f64();

    latencies.sort_unstable();
    let mut result = workload.truth();
    result["seconds"] = seconds.into();
    result["p99_seconds"] = latencies[latencies.len() * 99 / 100].as_secs_f64().into();
    Ok(result)
}

/// Sends requests on one connection until there are none left, and gives the latency of each.
fn client<'a>(address: SocketAddr, take: impl Fn() -> Option<&'a String>) -> Result<Vec<Duration>> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut answers = BufReader::new(&stream);
    let (mut latencies, mut answer) = (Vec::new(), String::new());
    while let Some(request) = take() {
        let sent = Instant::now();
        (&stream).write_all(request.as_bytes())?;
        read_answer(&mut answers, &mut answer)?;
        latencies.push(sent.elapsed());
        ensure!(answer.starts_with("HTTP/1.1 200 "), "an event was not stored:\n{answer}");
    }
    Ok(latencies)
}

fn read_answer(from: &mut impl BufRead, answer: &mut String) -> Result<()> {
    answer.clear();
    while !answer.ends_with("\r\n\r\n") {
        ensure!(from.read_line(answer)? > 0, "the server closed the connection");
    }
    let length = answer.lines().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.context("the answer has no content-length")?.parse()?;
    from.take(length).read_to_string(answer)?;
    Ok(())
}
