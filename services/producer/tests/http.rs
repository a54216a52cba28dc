//! `HttpProducer` against a server that answers from a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use lasthop_producer::v2::{self, Claim};
use lasthop_producer::{Draft, Error, Event, EventType, Field, HttpProducer};

struct Request {
    head: String,
    events: usize,
}

/// `answer` is given each request's number and how many events it has.
fn listen(answer: fn(usize, usize) -> (u16, String)) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (seen, requests) = mpsc::channel();
    thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let events = body.lines().count();
            seen.send(Request { head, events }).unwrap();
            let (status, text) = answer(number, events);
            let headers = "Retry-After: 0\r\nLocation: /elsewhere\r\nConnection: close";
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{text}").unwrap();
        }
    });
    (url, requests)
}

fn server(answer: fn(usize, usize) -> (u16, String)) -> (HttpProducer, Receiver<Request>) {
    let (url, requests) = listen(answer);
    (HttpProducer::new(&url).unwrap(), requests)
}

fn events(count: usize) -> Vec<Event> {
    let draft = Draft::new(EventType::JobFinished, "r-1").with(Field::Summary, "x".repeat(50_000));
    vec![draft.build().unwrap(); count]
}

#[test]
fn a_large_send_is_split_and_its_rejects_keep_their_place() {
    let (producer, requests) = server(|_, events| {
        let rejected = r#"[{"index":1,"error":"no"}]"#;
        (422, format!(r#"{{"accepted":{},"rejected":{rejected}}}"#, events - 1))
    });
    let outcome = producer.token("hush").send(&events(60)).unwrap();
    let requests: Vec<_> = requests.try_iter().collect();
    assert_eq!(requests.iter().map(|request| request.events).collect::<Vec<_>>(), [42, 18]);
    assert!(requests.iter().all(|request| request.head.contains("authorization: Bearer hush")));
    assert_eq!(outcome.accepted, 58);
    assert_eq!(outcome.rejected.iter().map(|one| one.index).collect::<Vec<_>>(), [1, 43]);
}

#[test]
fn a_busy_server_is_retried_a_bounded_number_of_times() {
    let (producer, requests) = server(|number, _| match number {
        ..5 => (503, r#"{"error":"the queue is full"}"#.to_owned()),
        _ => (200, r#"{"accepted":1,"rejected":[]}"#.to_owned()),
    });
    let producer = producer.retries(2);
    let error = producer.send(&events(1)).unwrap_err();
    assert!(error.to_string().ends_with("503: the queue is full"), "{error}");
    assert_eq!(requests.try_iter().count(), 3);
    assert_eq!(producer.send(&events(1)).unwrap().accepted, 1);
}

#[test]
fn only_an_answer_that_accounts_for_every_event_is_success() {
    let (producer, _requests) = server(|number, _| match number {
        0 => (200, "<html>Welcome</html>".to_owned()),
        1 => (200, r#"{"accepted":1,"rejected":[]}"#.to_owned()),
        _ => (302, String::new()),
    });
    for expected in [200, 200, 302] {
        let error = producer.send(&events(2)).unwrap_err();
        assert!(matches!(error, Error::Status { status, .. } if status == expected), "{error}");
    }
}

#[test]
fn a_silent_server_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let producer = HttpProducer::new(&format!("http://{}", silent.local_addr().unwrap())).unwrap();
    let error = producer.timeout(Duration::from_millis(50)).send(&events(1)).unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }), "{error}");
}

#[test]
fn a_claim_is_granted_only_by_a_201() {
    let (url, requests) = listen(|number, _| match number {
        0 => (503, r#"{"error":"behind"}"#.to_owned()),
        1 => (201, r#"{"job_id":"r-1","attempt_id":"a","surface":"sms"}"#.to_owned()),
        2 => (409, r#"{"error":"do not send","state":"seen","next_action":"none"}"#.to_owned()),
        _ => (200, r#"{"job_id":"r-1","attempt_id":"a","surface":"sms"}"#.to_owned()),
    });
    let producer = v2::HttpProducer::new(&url).unwrap();
    assert!(matches!(producer.claim("r-1", "a"), Ok(Claim::Granted(it)) if it.surface == "sms"));
    assert!(matches!(producer.claim("r-1", "a"), Ok(Claim::Refused(it)) if it.state == "seen"));
    assert!(producer.claim("r-1", "a").is_err());
    assert!(requests.try_iter().all(|request| request.head.starts_with("POST /v1/claims ")));
}

#[test]
fn the_manuals_example_sends_one_event() -> Result<(), Box<dyn std::error::Error>> {
    use lasthop_producer::v2::{Draft, EventType, Field, HttpProducer};

    let (url, requests) = listen(|_, _| (200, r#"{"accepted":1,"rejected":[]}"#.to_owned()));
    let finished = Draft::new(EventType::JobFinished, "r-1").with(Field::OriginSurface, "panel");
    let outcome = HttpProducer::new(&url)?.send(&[finished.build()?])?;
    assert!(outcome.rejected.is_empty());
    assert_eq!(requests.recv()?.events, 1);
    Ok(())
}
