//! Files, and the order of their lines.

use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Folder, ONE_A_MINUTE, combined, replay, visits};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn rotated_and_overlapping_files_merge_in_any_order() {
    let every = |from: i64, to| visits(1, (from..to).step_by(60));
    let folder = Folder::new(ONE_A_MINUTE)
        .file("old", [gzip(&every(0, 600)), gzip(&every(600, 1_200))].concat())
        .file("new", every(1_200, 2_400))
        .file("empty", "")
        .file("stdin", gzip(&every(30, 2_400)));
    for logs in [["old", "new", "empty", "-"], ["-", "empty", "new", "old"]] {
        let report = folder.json(&logs);
        assert_eq!([&report["requests"], &report["refused"], &report["late"]], [80, 40, 0]);
        assert_eq!(report["limits"]["api"]["peaks"]["max"], 2);
    }
}

#[test]
fn lines_up_to_five_minutes_out_of_order_are_put_in_order() {
    let policy = "{limits: {api: 3/10s}, always: api}";
    let mut random = fastrand::Rng::with_seed(7);
    let mut lines: Vec<_> = (0..3_000).map(|_| (random.i64(0..3_000), random.u8(1..4))).collect();
    let log = |lines: &[(i64, u8)]| {
        lines.iter().map(|&(second, client)| visits(client, [second])).collect::<String>()
    };
    lines.sort_unstable();
    let sorted = replay(policy, log(&lines));
    assert!(sorted["refused"].as_u64() > Some(100));
    lines.sort_by_cached_key(|(second, _)| second + random.i64(0..=300));
    assert_eq!(replay(policy, log(&lines)), sorted);
}

#[test]
fn equal_times_keep_the_order_of_their_lines() {
    // The first of each second has the status that counts, and so shuts the others out.
    let log = [(0, 401), (9, 401), (0, 200), (9, 200), (0, 200)];
    let log = log.map(|(second, status)| combined(1, second, "GET /", status, 1)).concat();
    assert_eq!(replay("{limits: {api: {rate: 1/s, count: 401}}, always: api}", log)["refused"], 3);
}

#[test]
fn later_stragglers_are_counted_and_invent_no_burst() {
    let log = visits(1, (0..=3_600).step_by(60)) + &visits(2, [3_000]) + &visits(3, [0, 60, 120]);
    let report = replay(ONE_A_MINUTE, log);
    let counts = ["requests", "late", "too_late", "refused"].map(|key| &report[key]);
    assert_eq!(counts, [65, 1, 3, 0]);
}

#[test]
fn one_wild_date_does_not_spoil_the_rest() {
    let report = replay(ONE_A_MINUTE, visits(1, [0, 120, 900_000_000, 60, 180]));
    assert_eq!([&report["late"], &report["too_late"], &report["refused"]], [0, 0, 0]);
}

#[test]
fn an_endless_line_is_one_unreadable_line() {
    let long = combined(1, 1, &format!("GET /{}", "a".repeat(1 << 20)), 200, 1);
    let report = replay(ONE_A_MINUTE, visits(1, [0]) + &long + visits(1, [2]).trim_end());
    assert_eq!([&report["requests"], &report["unreadable"]], [2, 1]);
}

#[test]
fn a_file_that_cannot_be_replayed_is_named_with_the_cause() {
    let whole = gzip(&visits(1, 0..500));
    let folder = Folder::new(ONE_A_MINUTE)
        .file("odd", "time,ip,\x1b[2Jpath\n1,2,3\n")
        .file("cut", &whole[..whole.len() / 2])
        .file("mac", visits(1, 0..3).replace('\n', "\r"))
        .file("log", &whole);
    let message = folder.failure(&["log", "odd"]);
    for part in ["odd is in no format", "time,ip,\u{fffd}[2Jpath", "combined", "Caddy"] {
        assert!(message.contains(part), "{message}");
    }
    assert!(folder.failure(&["cut"]).contains("cannot read cut"));
    assert!(folder.failure(&["mac"]).contains("CR alone"));
    assert!(folder.failure(&["absent"]).contains("cannot read absent"));
    assert!(folder.failure(&["log", "./log"]).contains("twice"));
}
