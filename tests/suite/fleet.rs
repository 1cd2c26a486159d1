//! Several gateway processes on one Redis: what they admit together, and what they leave in it.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::support::{Call, Gateway, Redis, Reply, Upstream, get};

const ALGORITHMS: [&str; 4] = ["sliding_window", "token_bucket", "fixed_window", "sliding_log"];

const CONNECTIONS_TO_EACH: usize = 32;

struct Fleet {
    gateways: Vec<Gateway>,
    policy: String,
    upstream: Upstream,
    redis: Redis,
}

impl Fleet {
    /// `rules` should count by the month, so that nothing renews while a test runs.
    fn start(size: usize, rules: &str) -> Self {
        let (upstream, redis) = (Upstream::echo(), Redis::start());
        let (url, store) = (upstream.url(), redis.patient_store());
        let policy = format!("upstream: {url}\nstore: {store}\n{rules}");
        let gateways = (0..size).map(|_| Gateway::start(&policy)).collect();
        Self { gateways, policy, upstream, redis }
    }

    /// Sends `call(0)` to `call(count - 1)` over many connections to every gateway at once, and
    /// returns the admitted ones' numbers and replies.
    async fn storm(&self, count: usize, call: impl Fn(usize) -> Call) -> Vec<(usize, Reply)> {
        let lanes = self.gateways.len() * CONNECTIONS_TO_EACH;
        let clients = join_all(self.gateways.iter().cycle().take(lanes).map(Gateway::connect));
        let call = &call;
        let senders = clients.await.into_iter().enumerate().map(|(lane, mut client)| async move {
            let mut admitted = Vec::new();
            for number in (lane..count).step_by(lanes) {
                let reply = client.send(call(number)).await;
                match reply.status {
                    200 => admitted.push((number, reply)),
                    status => assert_eq!(status, 429, "{reply:?}"),
                }
            }
            admitted
        });
        join_all(senders).await.concat()
    }
}

fn one_limit(algorithm: &str, amount: usize) -> String {
    format!(
        "limits:\n  api: {{by: header.X-Api-Key, rate: {amount}/month, algorithm: {algorithm}}}\n\
         always: [api]"
    )
}

fn keyed(key: &str) -> Call {
    get("/").header("X-Api-Key", key)
}

async fn admits_exactly(algorithm: &str, amount: usize, requests: usize) {
    let fleet = Fleet::start(3, &one_limit(algorithm, amount));
    let admitted = fleet.storm(requests, |_| keyed("one")).await;

    assert_eq!(admitted.len(), amount, "{algorithm}");
    assert_eq!(fleet.upstream.count(), amount, "{algorithm}");
    // Had two gateways read the same state, they would have reported the same remainder.
    let remainders: BTreeSet<_> =
        admitted.iter().map(|(_, reply)| reply.number("x-ratelimit-remaining")).collect();
    assert_eq!(remainders, (0..amount as u64).collect(), "{algorithm}");
}

#[tokio::test]
async fn three_gateways_admit_exactly_a_sliding_window() {
    admits_exactly("sliding_window", 1000, 3000).await;
}

#[tokio::test]
async fn three_gateways_admit_exactly_a_token_bucket() {
    admits_exactly("token_bucket", 1000, 3000).await;
}

#[tokio::test]
async fn three_gateways_admit_exactly_a_fixed_window() {
    admits_exactly("fixed_window", 1000, 3000).await;
}

#[tokio::test]
async fn three_gateways_admit_exactly_a_sliding_log() {
    admits_exactly("sliding_log", 1000, 3000).await;
}

#[tokio::test]
async fn a_small_limit_is_exact_under_a_sudden_burst() {
    for algorithm in ALGORITHMS {
        admits_exactly(algorithm, 50, 200).await;
    }
}

#[tokio::test]
async fn a_request_is_charged_to_all_of_its_limits_or_to_none() {
    let fleet = Fleet::start(
        3,
        "
limits:
  everybody: {by: global, rate: 500/month}
  each: {by: header.X-Api-Key, rate: 40/month, burst: 40}
always: [everybody, each]",
    );

    // Seven clients are refused over and over, which must cost the shared budget nothing.
    let admitted = fleet.storm(1400, |number| keyed(&format!("early-{}", number % 7))).await;
    for client in 0..7 {
        assert_eq!(admitted.iter().filter(|(number, _)| number % 7 == client).count(), 40);
    }

    let admitted = fleet.storm(600, |number| keyed(&format!("late-{number}"))).await;
    assert_eq!(admitted.len(), 500 - 7 * 40);
    assert_eq!(fleet.upstream.count(), 500);
}

#[tokio::test]
async fn usage_outlives_the_gateway_that_counted_it() {
    for algorithm in ALGORITHMS {
        let mut fleet = Fleet::start(1, &one_limit(algorithm, 10));
        assert_eq!(fleet.storm(7, |_| keyed("one")).await.len(), 7);

        fleet.gateways.clear();
        fleet.gateways.push(Gateway::start(&fleet.policy));
        assert_eq!(fleet.storm(7, |_| keyed("one")).await.len(), 3, "{algorithm}");
    }
}

#[tokio::test]
async fn every_key_expires_even_if_its_gateway_is_killed() {
    const NEVER: i64 = -1;
    const MONTH_MS: i64 = 30 * 24 * 3600 * 1000;

    for algorithm in ALGORITHMS {
        let mut fleet = Fleet::start(2, &one_limit(algorithm, 3));
        fleet.storm(150, |number| keyed(&format!("client-{}", number / 5))).await;
        fleet.gateways.clear();

        let (keys, mut connection) = (fleet.redis.keys(), fleet.redis.connection());
        assert!(keys.len() >= 30, "{algorithm} left {} keys", keys.len());
        for key in keys {
            let left: i64 = redis::cmd("PTTL").arg(&key).query(&mut connection).unwrap();
            let key = key.escape_ascii();
            assert!(left != NEVER && left < 2 * MONTH_MS, "{algorithm}: {key} has {left} ms left");
        }
    }
}

#[tokio::test]
async fn keys_have_one_size_and_hold_no_identity() {
    let fleet = Fleet::start(
        1,
        "
limits:
  pair: {by: [header.X-Team, header.X-User], rate: 1/month}
always: [pair]",
    );
    let huge = "hunter2".repeat(8192 / 7);
    let clients = [("a:b", "c"), ("a", "b:c"), ("{hunter2}", "{}"), ("hunter2", huge.as_str())];

    for expected in [200, 429] {
        for (team, user) in clients {
            let call = get("/").header("X-Team", team).header("X-User", user);
            assert_eq!(fleet.gateways[0].send(call).await.status, expected, "{team}");
        }
    }

    let keys: Vec<Vec<u8>> = fleet.redis.query(&["KEYS", "tollgate:*pair*"]);
    assert_eq!(keys.len(), clients.len());
    for key in &keys {
        let text = key.escape_ascii().to_string();
        assert!(key.len() == keys[0].len() && key.len() < 100, "{text}");
        assert!(!text.contains("hunter2"), "{text}");
    }
}
