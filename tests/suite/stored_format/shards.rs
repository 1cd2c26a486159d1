//! A gateway uses a Cluster only with the number of shards that its data has.

use crate::support::{Cluster, Gateway, Launch, Redis, Signal, Upstream, eventually, get};

/// It answers 503 unless Redis decides.
const LIMITS: &str = "
admin: 127.0.0.1:0
x-strict: &strict {by: header.X-Key, on_store_error: deny}
limits:
  window: {<<: *strict, rate: 9/h}
  bucket: {<<: *strict, rate: 9/day, burst: 9}
  fixed: {<<: *strict, rate: 9/day, algorithm: fixed_window}
  log: {<<: *strict, rate: 9/h, algorithm: sliding_log}
always: [window, bucket, fixed, log]";
const RELEASED_ACL: &str = "ACL SETUSER tollgate on >password ~tollgate:*
  +eval +evalsha +script|load +time +select +info +cluster|slots
  +mget +set +setrange +del +expire +persist +hdel +hmget +hset
  +zadd +zcard +zrange +zrangebyscore +zrem +zremrangebyscore +zscore";

pub struct Fleet {
    pub cluster: Cluster,
    pub upstream: Upstream,
    /// More keys of the `store`.
    pub store: String,
}

impl Fleet {
    pub async fn new() -> Self {
        let (cluster, upstream) = (Cluster::start().await, Upstream::echo());
        Self { cluster, upstream, store: "timeout: 30s".into() }
    }

    pub fn store(&self, shards: u16) -> String {
        format!("{{{}, {}}}", self.cluster.store(shards), self.store)
    }

    pub fn policy(&self, shards: u16) -> String {
        format!("upstream: {}\nstore: {}{LIMITS}", self.upstream.url(), self.store(shards))
    }

    pub fn gateway(&self, shards: u16) -> Launch {
        Gateway::with_policy(&self.policy(shards))
    }

    #[track_caller]
    pub fn assert_refused(&self, shards: u16, why: &str) {
        let (status, log) = self.gateway(shards).run_to_exit();
        assert_eq!(status.code(), Some(1), "{log}");
        assert!(log.contains(why) && log.contains("`tollgate reshard POLICY`"), "{log}");
    }

    /// Its output, or its error.
    pub fn reshard(&self, shards: u16) -> Result<String, String> {
        let launch = Gateway::with_args(&["reshard", "p.yaml"]).file("p.yaml", self.policy(shards));
        let (status, output) = launch.run_to_exit();
        if status.success() { Ok(output) } else { Err(output) }
    }

    /// Leaves what a released gateway would have left some time after it stopped.
    pub fn forget_the_gateways(&self) {
        self.delete("*}:@shards");
        self.delete("*}:@gateways");
    }

    pub fn delete(&self, pattern: &str) {
        for key in self.cluster.keys(pattern) {
            self.cluster.run::<()>(redis::cmd("DEL").arg(key));
        }
    }

    fn records(&self) -> Vec<String> {
        let read = |key| self.cluster.run(redis::cmd("GET").arg(key));
        self.cluster.keys("*}:@shards").into_iter().map(read).collect()
    }
}

/// One request by each of some clients, which must leave so much under every limit.
pub async fn spend(gateway: &Gateway, clients: std::ops::Range<u32>, left: u64) {
    for client in clients {
        let reply = gateway.send(get("/").header("X-Key", client.to_string())).await;
        let limits = reply.header("ratelimit").unwrap_or_default();
        assert_eq!(limits.matches(&format!(";r={left};")).count(), 4, "{client}: {reply:?}");
    }
}

fn scans(redis: &Redis) -> bool {
    redis.says(&["INFO", "commandstats"], "cmdstat_scan")
}

#[tokio::test]
async fn another_number_than_the_recorded_one_does_not_start() {
    let fleet = Fleet::new().await;
    let _first = fleet.gateway(2).start();
    assert_eq!(fleet.records(), ["2"; 3]);

    fleet.cluster.on_all(&["CONFIG", "RESETSTAT"]);
    for shards in [1, 3, 6] {
        fleet.assert_refused(shards, &format!("`shards: 2`, and the policy has {shards}"));
    }
    spend(&fleet.gateway(2).start(), 0..1, 8).await;
    assert!(!fleet.cluster.masters.iter().any(scans));
}

#[tokio::test]
async fn released_data_shows_its_number_by_its_newest_keys() {
    let fleet = Fleet::new().await;
    // Most keys are left from one shard, whose tag is also the second of three and fifth of nine.
    spend(&fleet.gateway(1).start(), 0..40, 8).await;
    fleet.forget_the_gateways();
    fleet.assert_refused(3, "`shards: 1`");
    let dump = |key| (fleet.cluster.run::<Vec<u8>>(redis::cmd("DUMP").arg(&key)), key);
    let stale: Vec<_> = fleet.cluster.keys("*}:[^@]*").into_iter().map(dump).collect();
    fleet.cluster.on_all(&["FLUSHALL"]);
    let gateway = fleet.gateway(3).start();
    spend(&gateway, 30..45, 8).await;
    spend(&gateway, 30..45, 7).await;
    drop(gateway);
    for (value, key) in stale.iter().filter(|(_, key)| fleet.cluster.keys(key).is_empty()) {
        fleet.cluster.run::<()>(redis::cmd("RESTORE").arg(key).arg(0).arg(value));
    }
    fleet.forget_the_gateways();

    for shards in [1, 2, 9] {
        fleet.assert_refused(shards, "`shards: 3`");
    }
    assert!(fleet.records().is_empty());
    spend(&fleet.gateway(3).start(), 30..45, 6).await;
    assert_eq!(fleet.records(), ["3"; 3]);

    // The stale keys are in the way of the move, and lose.
    fleet.forget_the_gateways();
    assert!(fleet.reshard(1).unwrap().contains("keys fit `shards: 3`"));
    spend(&fleet.gateway(1).start(), 30..45, 5).await;
}

#[tokio::test]
async fn the_released_acl_keeps_working_and_warns() {
    let mut fleet = Fleet::new().await;
    fleet.cluster.on_all(&RELEASED_ACL.split_whitespace().collect::<Vec<_>>());
    fleet.store += ", username: tollgate, password: password";
    let gateway = fleet.gateway(3).start();
    spend(&gateway, 0..15, 8).await;
    assert_eq!(gateway.log().matches("`shards` is not checked").count(), 1);
    assert!(fleet.reshard(3).unwrap_err().contains("+scan +dump +pttl +restore"));

    // With the right number it only makes the record, which the released ACL can read.
    fleet.cluster.on_all(&["ACL", "SETUSER", "tollgate", "+scan"]);
    fleet.reshard(3).unwrap();
    drop(gateway);
    assert!(fleet.reshard(2).unwrap_err().contains("+scan +dump +pttl +restore"));
    fleet.cluster.on_all(&["ACL", "SETUSER", "tollgate", "-scan"]);
    fleet.assert_refused(2, "`shards: 3`");
    assert!(!fleet.gateway(3).start().log().contains("not checked"));

    fleet.cluster.on_all(&["ACL", "SETUSER", "tollgate", "+scan", "+dump", "+pttl", "+restore"]);
    fleet.reshard(2).unwrap();
    spend(&fleet.gateway(2).start(), 0..15, 7).await;
}

#[tokio::test]
async fn a_gateway_that_learns_late_of_another_number_writes_nothing() {
    let mut fleet = Fleet::new().await;
    drop(fleet.gateway(3).start());
    fleet.delete("*}:@gateways");
    fleet.store = "timeout: 1s".into();
    fleet.cluster.on_all(&["ACL", "SETUSER", "default", "-cluster"]);
    let late = fleet.gateway(2).start();
    fleet.cluster.on_all(&["ACL", "SETUSER", "default", "+cluster"]);
    assert!(late.wait_for_log("tollgate reshard POLICY").contains("`shards: 3`"));
    assert_eq!(late.get("/").await.status, 503);
    assert!(fleet.cluster.keys("*}:[^@]*").is_empty());

    // It does not count as running, and it joins once the data has its number.
    fleet.reshard(2).unwrap();
    eventually("the gateway to join", async || late.get("/").await.status == 200).await;
}

#[tokio::test]
async fn a_gateway_that_was_frozen_through_a_reshard_writes_nothing() {
    let fleet = Fleet::new().await;
    let frozen = fleet.gateway(1).start();
    spend(&frozen, 0..5, 8).await;
    frozen.signal(Signal::STOP);
    eventually("it to be forgotten", async || fleet.cluster.keys("*}:@gateways").is_empty()).await;
    fleet.reshard(2).unwrap();

    // Its connection is still open.
    frozen.signal(Signal::CONT);
    assert_eq!(frozen.send(get("/").header("X-Key", "0")).await.status, 503);
    assert!(frozen.wait_for_log("tollgate reshard POLICY").contains("`shards: 2`"));
    assert!(fleet.cluster.keys("*{8209}:[^@]*").is_empty());
}

#[tokio::test]
async fn the_record_returns_after_redis_has_lost_its_data() {
    let mut fleet = Fleet::new().await;
    let _gateway = fleet.gateway(3).start();
    fleet.cluster.masters.iter_mut().for_each(Redis::restart);
    eventually("the record", async || fleet.cluster.keys("*}:@shards").len() == 3).await;
    assert_eq!(fleet.records(), ["3"; 3]);
}

#[tokio::test]
async fn a_single_redis_is_neither_scanned_nor_given_a_record() {
    let (redis, upstream) = (Redis::start(), Upstream::echo());
    let policy = format!("upstream: {}\nstore: {}{LIMITS}", upstream.url(), redis.patient_store());
    spend(&Gateway::start(&policy), 0..1, 8).await;
    assert!(!scans(&redis) && !redis.says(&["KEYS", "*"], "@shards"));

    // As after a Cluster's data was copied here.
    redis.query::<()>(&["SET", "tollgate:1:{8209}:@shards", "3"]);
    assert!(Gateway::with_policy(&policy).run_to_exit().1.contains("tollgate reshard POLICY"));
}
