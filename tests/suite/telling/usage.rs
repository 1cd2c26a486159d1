//! A client reads its own budgets.

use super::gateway;
use crate::support::{Redis, Reply, Upstream, get, post};

const RULES: &str = "usage_path: /rate_limit
limits:
  flood: 100/h
  api: {by: bearer, rate: 5/h}
  lock: {by: bearer, concurrent: 2}
  hidden: {rate: 5/h, headers: false}
  flag: {rate: 5/h, on_limit: flag}
  trial: {rate: 5/h, on_limit: shadow}
always: flood
routes: [{match: /*, limits: [api, lock, hidden, flag, trial]}]";

fn names(reply: &Reply) -> Vec<String> {
    let mut names: Vec<_> = reply.json()["limits"].as_object().unwrap().keys().cloned().collect();
    names.sort();
    names
}

#[tokio::test]
async fn the_usage_path_shows_budgets_and_is_charged_to_always_alone() {
    let redis = Redis::start();
    for store in ["memory".into(), redis.patient_store()] {
        let upstream = Upstream::echo();
        let gateway = gateway(&upstream, &format!("store: {store}\n{RULES}"));
        let send = |target| gateway.send(get(target).header("authorization", "Bearer a"));
        send("/items").await;
        for flood in [98, 97] {
            let reply = send("/rate_limit?x=1").await;
            assert_eq!(reply.header("cache-control"), Some("no-store"));
            assert_eq!(names(&reply), ["api", "flood", "lock"]);
            let limits = &reply.json()["limits"];
            assert_eq!(limits["flood"]["remaining"], flood);
            assert_eq!(
                ["limit", "remaining", "window"].map(|key| &limits["api"][key]),
                [5, 4, 3600]
            );
            assert_eq!(limits["lock"]["concurrent"], true);
        }
        assert_eq!(names(&gateway.get("/rate_limit").await), ["flood"]);
        assert_eq!(gateway.send(post("/rate_limit")).await.status, 405);
        assert_eq!(upstream.count(), 1);
    }
}
