//! `settle`: the true cost is read from the response.

use super::{CHUNKED, EMPTY, GET, Stage, chunk, head, on_each_store, whole};

const TOKENS: &str =
    "rate: {rate: 1000/day, cost: 100, settle: json.usage.in + json.usage.out or header.X-Cost}";
const EVENTS: &str = "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked";
const FIRST: &str = "data: {\"usage\":{\"in\":20,\"out\":1}}\n\n";
const LAST: &str = "data: {\"usage\":{\"out\":22}}\n\n";

#[tokio::test]
async fn a_stream_is_settled_from_its_events_and_none_is_delayed() {
    on_each_store(async |store| {
        let stage = Stage::new(store, TOKENS).await;
        let request = "GET / HTTP/1.1\r\nHost: api\r\nAccept-Encoding: gzip\r\n\r\n";
        let (mut client, mut server, asked) = stage.ask(request).await;
        assert!(asked.contains("accept-encoding: identity\r\n") && !asked.contains("gzip"));
        server.write(head(200, EVENTS)).await;
        assert!(client.read_head().await.contains("x-ratelimit-remaining: 900\r\n"));
        // Nothing is sent before the client has the piece before it, be that half of an event.
        for piece in
            [FIRST, "data: {\"usage\":null}\n\n", &LAST[..23], &LAST[23..], "data: [DONE]\n\n"]
        {
            server.write(chunk(piece)).await;
            client.read_until(piece).await;
        }
        assert_eq!(stage.remaining().await, 900);
        server.write(chunk("")).await;
        client.read_until("0\r\n\r\n").await;
        assert_eq!(stage.remaining().await, 958);
    })
    .await;
}

#[tokio::test]
async fn figures_come_from_bodies_headers_and_trailers_or_not_at_all() {
    let large = format!(r#"{{"text":"{}","usage":{{"in":3,"out":4}}}}"#, "x".repeat(8 << 20));
    let trailed = head(200, CHUNKED) + &chunk("{}") + "0\r\nX-Cost: 9\r\n\r\n";
    on_each_store(async |store| {
        let (stage, mut remaining) = (Stage::new(store, TOKENS).await, 1000);
        for (response, cost) in [
            (whole(200, &large), 7),
            (head(200, &format!("{EMPTY}\r\nX-Cost: 150")), 150),
            (trailed.clone(), 9),
            (whole(200, "{}"), 100),
            (whole(500, "{}"), 0),
            (whole(400, r#"{"usage":{"in":5}}"#), 5),
        ] {
            stage.play(response).await;
            remaining -= cost;
            assert_eq!(stage.remaining().await, remaining);
        }
    })
    .await;
}

#[tokio::test]
async fn each_algorithm_refunds_and_goes_into_debt() {
    on_each_store(async |store| {
        for algorithm in ["sliding_window", "token_bucket", "fixed_window", "sliding_log"] {
            let limit = format!("rate: 100/day, algorithm: {algorithm}, cost: 50, settle: bytes");
            let stage = Stage::new(store, &format!("rate: {{{limit}}}")).await;
            let asked = stage.play(whole(200, "ten bytes.")).await;
            assert!(!asked.contains("accept-encoding"));
            assert_eq!(stage.remaining().await, 90, "{algorithm}");
            stage.play(whole(200, &"x".repeat(120))).await;
            assert_eq!(stage.gateway.get("/probe").await.status, 429, "{algorithm}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_upstream_is_read_on_after_a_hang_up() {
    on_each_store(async |store| {
        let stage = Stage::new(store, TOKENS).await;
        let (client, mut server, _) = stage.ask(GET).await;
        stage.hang_up(client).await;
        server.write(whole(200, r#"{"usage":{"in":3,"out":4}}"#)).await;
        stage.comes_to(993).await;

        let (mut client, mut server, _) = stage.ask(GET).await;
        server.write(head(200, EVENTS) + &chunk(FIRST)).await;
        client.read_until(FIRST).await;
        stage.hang_up(client).await;
        server.write(chunk(LAST) + &chunk("")).await;
        stage.comes_to(993 - 42).await;
    })
    .await;
}

#[tokio::test]
async fn a_lock_is_held_until_its_stream_is_settled_or_broken() {
    on_each_store(async |store| {
        let stage = Stage::new(store, &format!("{TOKENS}, lock: {{concurrent: 1}}")).await;
        for (rest, remaining) in [(chunk(LAST) + &chunk(""), 958), ("broken\r\n".into(), 858)] {
            let (mut client, mut server, _) = stage.ask(GET).await;
            server.write(head(200, EVENTS) + &chunk(FIRST)).await;
            client.read_until(FIRST).await;
            assert!(!stage.is_free().await);
            server.write(rest).await;
            client.read_to_end().await;
            assert_eq!(stage.remaining().await, remaining);
        }
        assert!(stage.is_free().await);
    })
    .await;
}
