//! `count`, bans, flags and shadows.

use futures_util::future::join_all;
use http::Response;

use super::{GET, Stage, on_each_store, whole};
use crate::support::{Gateway, Upstream, eventually, get};

#[tokio::test]
async fn parallel_guesses_cannot_outrun_the_count() {
    on_each_store(async |store| {
        let upstream =
            Upstream::start(async |_| Response::builder().status(401).body(String::new()).unwrap());
        let gateway = Gateway::start(&format!(
            "upstream: {}\nstore: {store}\nlimits: {{login: {{rate: 3/min, count: [401]}}}}\n\
             always: login",
            upstream.url()
        ));
        let replies = join_all((0..100).map(|_| gateway.get("/login"))).await;
        assert_eq!(replies.iter().filter(|reply| reply.status == 429).count(), 97);
        assert_eq!(upstream.count(), 3);
    })
    .await;
}

#[tokio::test]
async fn listed_statuses_count_and_so_does_a_hang_up() {
    on_each_store(async |store| {
        let limits = "rate: {rate: 9/h, count: [401, 5xx]}, lock: {concurrent: 1}";
        let stage = Stage::new(store, limits).await;
        for (status, remaining) in [(200, 9), (401, 8), (403, 8), (503, 7)] {
            stage.play(whole(status, "")).await;
            assert_eq!(stage.remaining().await, remaining, "{status}");
        }
        // The lock keeps the exchange going, and the answer that nobody hears changes nothing.
        let (client, mut server, _) = stage.ask(GET).await;
        stage.hang_up(client).await;
        server.write(whole(200, "")).await;
        eventually("a free lock", async || stage.is_free().await).await;
        assert_eq!(stage.remaining().await, 6);

        let upload = "POST / HTTP/1.1\r\nHost: api\r\nContent-Length: 99\r\n\r\npart";
        let (client, mut server, _) = stage.ask(upload).await;
        drop(client);
        server.read_to_end().await;
        eventually("a free lock", async || stage.is_free().await).await;
        assert_eq!(stage.remaining().await, 5);
    })
    .await;
}

#[tokio::test]
async fn correct_logins_at_once_ban_nobody_and_wrong_ones_do() {
    on_each_store(async |store| {
        let stage = Stage::new(store, "rate: {rate: 3/min, count: 401, ban: 15m}").await;
        let in_flight = [stage.ask(GET).await, stage.ask(GET).await, stage.ask(GET).await];
        let fourth = stage.gateway.get("/quick").await;
        assert_eq!((fourth.status, fourth.number("retry-after")), (429, 1));
        for (mut client, mut server, _) in in_flight {
            server.write(whole(200, "welcome")).await;
            client.read_until("welcome").await;
        }
        assert_eq!(stage.remaining().await, 3);

        for _ in 0..3 {
            stage.play(whole(401, "")).await;
        }
        let banned = stage.gateway.get("/probe").await;
        assert!((840..=900).contains(&banned.number("retry-after")), "{banned:?}");
    })
    .await;
}

#[tokio::test]
async fn retry_after_covers_a_window_that_outlasts_the_ban() {
    on_each_store(async |store| {
        let stage = Stage::new(store, "rate: {rate: 3/h, ban: 15m}").await;
        for _ in 0..3 {
            assert!(stage.is_free().await);
        }
        assert!(stage.gateway.get("/quick").await.number("retry-after") > 3500);
        assert_eq!(stage.gateway.get("/probe").await.status, 429);
    })
    .await;
}

#[tokio::test]
async fn only_counted_responses_lead_to_a_flag() {
    on_each_store(async |store| {
        let stage = Stage::new(store, "rate: {rate: 2/h, count: 401, on_limit: flag}").await;
        for (status, flagged) in [(200, 0), (401, 0), (200, 0), (401, 0), (200, 1), (200, 1)] {
            let asked = stage.play(whole(status, "")).await;
            assert_eq!(asked.matches("tollgate-flagged: rate\r\n").count(), flagged);
        }
    })
    .await;
}

#[tokio::test]
async fn flags_reach_the_upstream_and_shadows_only_the_log() {
    on_each_store(async |store| {
        let upstream = Upstream::echo();
        let gateway = Gateway::start(&format!(
            "upstream: {}\nstore: {store}\nalways: [a, b, trial]\nlimits:\n  \
             a: {{rate: 1/h, on_limit: flag}}\n  b: {{rate: 2/h, on_limit: flag}}\n  \
             trial: {{rate: 1/h, on_limit: shadow, by: header.X-Key}}",
            upstream.url()
        ));
        let call = get("/").header("X-Key", "hunter2").header("Tollgate-Flagged", "forged");
        let call = call.header("Connection", "Tollgate-Flagged");
        let began = std::time::Instant::now();
        for flags in [None, Some("a")].into_iter().chain([Some("a, b"); 50]) {
            let reply = gateway.send(call.clone()).await;
            assert_eq!((reply.status, reply.header("ratelimit")), (200, None));
            assert_eq!(upstream.last().header("tollgate-flagged"), flags);
        }
        assert!(gateway.wait_for_log("would have refused").contains("trial"));
        let log = gateway.log();
        assert!(log.matches("would have refused").count() as u64 <= began.elapsed().as_secs() + 2);
        assert!(!log.contains("hunter2"));
    })
    .await;
}
