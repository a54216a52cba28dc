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

/// How long one request may take, with its retries.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Load {
    pub address: SocketAddr,
    #[arg(long, default_value_t = 64)]
    connections: usize,
    /// Events in each request
    #[arg(long, default_value_t = 1)]
    batch: usize,
}

pub fn run(load: &Load, mut workload: Workload) -> Result<Json> {
    let (mut requests, mut events) = (Vec::new(), 0);
    loop {
        let lines = workload.by_ref().take(load.batch).map(|event| serde_json::to_string(&event));
        let lines = lines.collect::<Result<Vec<_>, _>>()?;
        if lines.is_empty() {
            break;
        }
        events += lines.len();
        let body = lines.join("\n");
        requests.push(format!(
            "POST /v1/events HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            load.address,
            body.len()
        ));
    }
    let (next, retries) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let take = || requests.get(next.fetch_add(1, Ordering::Relaxed));

    let started = Instant::now();
    let by_client = thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| client(load.address, take, &retries));
        let clients: Vec<_> = (0..load.connections.max(1)).map(spawn).collect();
        let ends = clients.into_iter().map(|client| client.join().expect("clients do not panic"));
        ends.collect::<Result<Vec<_>>>()
    })?;
    let seconds = started.elapsed().as_secs_f64();

    // Each client takes the next request when its last is answered, so one that waits gets fewer.
    let fewest = by_client.iter().map(Vec::len).min().unwrap_or_default();
    let mut latencies = by_client.concat();
    latencies.sort_unstable();
    let p99 = latencies.get(latencies.len() * 99 / 100).context("a batch must hold an event")?;
    let mut result = workload.truth();
    result["events"] = events.into();
    result["seconds"] = seconds.into();
    result["p99_seconds"] = p99.as_secs_f64().into();
    result["least_share"] = (fewest as f64 / latencies.len() as f64).into();
    result["retries"] = retries.into_inner().into();
    Ok(result)
}

/// Sends requests until there are none left, and gives the latency of each, retries included.
fn client<'a>(
    address: SocketAddr,
    take: impl Fn() -> Option<&'a String>,
    retries: &AtomicUsize,
) -> Result<Vec<Duration>> {
    let mut connection = connect(address)?;
    let (mut latencies, mut answer) = (Vec::new(), String::new());
    while let Some(request) = take() {
        let sent = Instant::now();
        loop {
            // A server that refuses a body may answer and hang up before all of it is written.
            let written = connection.get_mut().write_all(request.as_bytes());
            read_answer(&mut connection, &mut answer)
                .or_else(|error| written.map(|()| Err(error))?)?;
            if !answer.starts_with("HTTP/1.1 503 ") || sent.elapsed() > PATIENCE {
                break;
            }
            retries.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_secs(header(&answer, "retry-after")?));
            connection = connect(address)?;
        }
        latencies.push(sent.elapsed());
        ensure!(answer.starts_with("HTTP/1.1 200 "), "events were not stored: {answer:.500}");
    }
    Ok(latencies)
}

fn connect(address: SocketAddr) -> Result<BufReader<TcpStream>> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(BufReader::new(stream))
}

fn read_answer(from: &mut impl BufRead, answer: &mut String) -> Result<()> {
    answer.clear();
    while !answer.ends_with("\r\n\r\n") {
        ensure!(from.read_line(answer)? > 0, "the server closed the connection");
    }
    from.take(header(answer, "content-length")?).read_to_string(answer)?;
    Ok(())
}

fn header(answer: &str, name: &str) -> Result<u64> {
    let value = answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    Ok(value.with_context(|| format!("the answer has no {name}"))?.parse()?)
}
