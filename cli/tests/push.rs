//! `report --push`, against a stand-in that can fail in each way. `scripts/try-collector` runs the real Collector.

mod common;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use common::{assert_in_order, fixture};
use prost::Message;
use xprof_formats::otlp::proto::{AnyValue, Request};
use xprof_net::push::{Pusher, Settings};

const OK: &str = "200 OK\r\nContent-Length: 0\r\n\r\n";

struct Received {
    at: Instant,
    head: String,
    body: Vec<u8>,
}

/// Gives `answers` in turn, and then the last for ever. An empty one closes the connection.
fn server(answers: &'static [&'static str]) -> (String, Receiver<Received>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, received)) =
        (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for (at, stream) in listener.incoming().enumerate() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let _ = sender.send(Received { at: Instant::now(), head, body });
            if let Some((status, rest)) = answers[at.min(answers.len() - 1)].split_once("\r\n") {
                write!(stream.get_mut(), "HTTP/1.1 {status}\r\nConnection: close\r\n{rest}")
                    .unwrap();
            }
        }
    });
    (url, received)
}

/// The status and stderr.
fn push(texts: &[&str], options: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_xprof"));
    command.arg("report").current_dir(&folder).env_clear().envs(variables.iter().copied());
    for (at, text) in texts.iter().enumerate() {
        std::fs::write(folder.path().join(at.to_string()), text).unwrap();
        command.arg(at.to_string());
    }
    let output = command.args(options).output().unwrap();
    assert!(output.stdout.is_empty());
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn decoded(body: &[u8]) -> Request {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(body).read_to_end(&mut bytes).unwrap();
    Request::decode(&bytes[..]).unwrap()
}

/// `attributes;frames` and the weight, for each sample.
fn samples(request: &Request) -> BTreeMap<String, i64> {
    let (tables, mut all) = (request.dictionary.as_ref().unwrap(), BTreeMap::new());
    let text = |value: &Option<AnyValue>| value.clone().unwrap().text.unwrap();
    for group in &request.resource_profiles {
        let resource = group.resource.iter().flat_map(|it| &it.attributes);
        let resource = Vec::from_iter(resource.map(|it| format!("{}={}", it.key, text(&it.value))));
        for sample in &group.scope_profiles[0].profiles[0].samples {
            let own =
                sample.attributes.iter().map(|&at| text(&tables.attributes[at as usize].value));
            let frames = tables.stacks[sample.stack as usize].locations.iter().rev().map(|&at| {
                let function =
                    &tables.functions[tables.locations[at as usize].lines[0].function as usize];
                tables.strings[function.name as usize].clone()
            });
            let key = Vec::from_iter(resource.iter().cloned().chain(own).chain(frames)).join(";");
            assert_eq!(all.insert(key, sample.values[0]), None);
        }
    }
    all
}

#[test]
fn the_variables_and_tags_name_the_resource() {
    let (url, received) = server(&[OK]);
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20abc, X-Team = db"),
        ("OTEL_RESOURCE_ATTRIBUTES", "zone=a%2Cb,stage=test"),
    ];
    let text = "shop;main;pay;[lock: 0x7f00] 3\nshop;main;pay;[lock: 0x7f80] 4\n";
    let (status, said) =
        push(&[text, text], &["--input-unit", "us", "--tag", "stage=live", "--push"], &variables);
    assert_eq!((status, said), (0, format!("pushed 2 profiles to {url}\n")));
    let Received { head, body, .. } = received.recv().unwrap();
    assert!(head.starts_with("POST /v1development/profiles "), "{head}");
    for line in ["authorization: Bearer abc", "x-team: db", "content-type: application/x-protobuf"]
    {
        assert!(head.lines().any(|it| it == line), "{head}");
    }
    let expected = ("service.name=shop;stage=live;zone=a,b;shop;lock;main;pay".into(), 7000);
    assert_eq!(samples(&decoded(&body)), BTreeMap::from([expected]));
}

#[test]
fn it_carries_the_total_and_no_command_line_or_statement() {
    for name in ["v3.json", "v3-build.json", "v1-lockwait.json"] {
        let (recording, (url, received)) = (fixture(name), server(&[OK]));
        assert_eq!(push(&[&recording], &["--push", &url], &[]).0, 0);
        let request = decoded(&received.recv().unwrap().body);
        let total = common::total(&common::report_of(&recording, &["--unit", "ns"]));
        assert_eq!(samples(&request).values().sum::<i64>(), total as i64);
        let (json, sent) = (
            serde_json::from_str::<serde_json::Value>(&recording).unwrap(),
            format!("{request:?}"),
        );
        let list = |key: &str| json[key].as_array().cloned().unwrap_or_default().into_iter();
        let private = list("threads")
            .map(|it| it["title"].clone())
            .chain(list("queries"))
            .chain(list("objects"));
        for text in private.chain([json["run"]["target"].clone()]) {
            assert!(
                text.as_str().is_none_or(|it| !it.contains(' ') || !sent.contains(it)),
                "{text}"
            );
        }
    }
}

#[test]
fn labels_are_bounded_and_a_large_profile_is_split() {
    let (url, received) = server(&[OK]);
    let text =
        String::from_iter((0..20_000).map(|it| format!("app{};f{it};[on-cpu] 1\n", it % 500)));
    assert_eq!(push(&[&text], &["--push", &url], &[]).0, 0);
    let parts = Vec::from_iter(received.try_iter().map(|it| samples(&decoded(&it.body))));
    assert_eq!(Vec::from_iter(parts.iter().map(BTreeMap::len)), [8000, 8000, 4000]);
    let services = parts.iter().flat_map(BTreeMap::keys).map(|it| it.split(';').next());
    assert_eq!(std::collections::BTreeSet::from_iter(services).len(), 101);
}

#[test]
fn it_tries_again_as_late_as_the_server_asks() {
    let (url, received) =
        server(&["", "429 Slow\r\nRetry-After: 2\r\nContent-Length: 0\r\n\r\n", OK]);
    let (status, said) = push(&["a;b 1\n"], &["--push", &url], &[]);
    assert_eq!(status, 0, "{said}");
    assert_in_order(
        &said,
        &["cannot be reached", "answers 429", "works again", "pushed 1 profile"],
    );
    let tries = Vec::from_iter(received.try_iter());
    assert!(tries.len() == 3 && tries[2].at - tries[1].at >= Duration::from_secs(2));
    assert_eq!(tries[0].body, tries[2].body);
}

#[test]
fn a_refusal_is_not_repeated_and_shows_no_credential() {
    let cases: [(&[&str], &str); 6] = [
        (&["401 No\r\nContent-Length: 9\r\n\r\nhunter2 ?"], "answers 401"),
        (&["500 Oops\r\nContent-Length: 0\r\n\r\n"], "answers 500"),
        (&["307 Go\r\nLocation: /hunter2\r\nContent-Length: 0\r\n\r\n"], "redirects to"),
        (&["200 OK\r\nContent-Length: 4\r\n\r\n\x0a\x02\x08\x01"], "has rejected 1"),
        (&["200 OK\r\nContent-Length: 6\r\n\r\n<html>"], "a web page"),
        (&["200 OK\r\nContent-Type: text/plain\r\nContent-Length: 6\r\n\r\nLog in"], "a web page"),
    ];
    for (answers, cause) in cases {
        let (url, received) = server(answers);
        let url = url.replace("//", "//me:hunter2@") + "/hunter2?key=hunter2";
        let headers = [("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2")];
        let (status, said) = push(&["a;b 1\n", "a;c 1\n"], &["--push", &url, "-vv"], &headers);
        assert!(status == 1 && said.contains(cause) && !said.contains("hunter2"), "{said}");
        assert_eq!(received.try_iter().count(), 1);
    }
}

#[test]
fn a_silent_server_costs_the_oldest_profiles_and_each_is_counted() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let pusher = Pusher::start(Settings::new(Some(&url), &|_| None).unwrap(), |_| ()).unwrap();
    (0..100).for_each(|_| pusher.add(vec![vec![1]]).unwrap());
    let tally = pusher.drain(Duration::ZERO, &|| false);
    assert_eq!((tally.profiles, tally.dropped), (100, 100));
    let (status, said) =
        push(&["a;b 1\n"], &["--push", &url], &[("OTEL_EXPORTER_OTLP_TIMEOUT", "300")]);
    assert!(status == 1 && said.contains("1 of 1 profile could not be pushed"), "{said}");
}

#[test]
fn after_an_outage_the_newest_sixty_arrive_in_order() {
    let (url, received) = server(&["503 Down\r\nRetry-After: 2\r\nContent-Length: 0\r\n\r\n", OK]);
    let plain = |name: &str| name.ends_with("COMPRESSION").then(|| "none".into());
    let pusher = Pusher::start(Settings::new(Some(&url), &plain).unwrap(), |_| ()).unwrap();
    pusher.add(vec![vec![0]]).unwrap();
    received.recv().unwrap();
    (1..100).for_each(|number| pusher.add(vec![vec![number]]).unwrap());
    assert_eq!(pusher.drain(Duration::from_secs(60), &|| false).dropped, 40);
    assert_eq!(Vec::from_iter(received.try_iter().map(|it| it.body[0])), Vec::from_iter(40..100));
}

#[test]
fn an_empty_profile_is_not_called_pushed() {
    let (status, said) = push(&["a;b 1\n"], &["--frame", "c", "--push", &server(&[OK]).0], &[]);
    assert_eq!(status, 0);
    assert_in_order(&said, &["filters keep nothing", "pushed 0 profiles"]);
}

#[test]
fn bad_settings_are_usage_errors() {
    for options in [&["--push", "collector:4317"][..], &["--push", "-o", "a.svg"]] {
        assert_eq!(push(&["a;b 1\n"], options, &[]).0, 2, "{options:?}");
    }
}
