//! One lock, shared by two gateways.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::Response;
use tollgate::limit::LEASE;

use super::{GET, Stage};
use crate::support::{Gateway, Redis, Signal, Upstream, eventually};

/// Sends requests over 16 connections until `goal` have been admitted. Gives how many were refused.
async fn contend(store: &str, gateways: usize, lock: &str, goal: usize) -> usize {
    let (inside, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let shared = (inside, Arc::clone(&most));
    let upstream = Upstream::start(move |_| {
        let (inside, most) = shared.clone();
        async move {
            most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_micros(100)).await;
            inside.fetch_sub(1, SeqCst);
            Response::new(String::from("done"))
        }
    });
    let url = upstream.url();
    let policy = format!("upstream: {url}\nstore: {store}\nlimits: {{lock: {lock}}}\nalways: lock");
    let fleet: Vec<_> =
        (0..gateways).map(|_| (Gateway::start(&policy), AtomicUsize::new(0))).collect();
    let refused = AtomicUsize::new(0);
    join_all(fleet.iter().cycle().take(16).map(async |(gateway, admitted)| {
        let mut client = gateway.connect().await;
        while upstream.count() < goal {
            match client.get("/").await.status {
                200 => admitted.fetch_add(1, SeqCst),
                429 => refused.fetch_add(1, SeqCst),
                other => panic!("status {other}"),
            };
        }
    }))
    .await;
    assert_eq!(most.load(SeqCst), 1);
    let admitted: Vec<_> = fleet.iter().map(|(_, admitted)| admitted.load(SeqCst)).collect();
    assert_eq!(admitted.iter().sum::<usize>(), upstream.count());
    assert!(admitted.iter().all(|&own| own > goal / 20), "one was starved: {admitted:?}");
    refused.into_inner()
}

#[tokio::test]
async fn the_upstream_never_sees_two_at_once() {
    let lock = "{concurrent: 1}";
    assert!(contend("memory", 1, lock, 100).await > 0);
    assert!(contend(&Redis::start().patient_store(), 2, lock, 400).await > 0);
}

#[tokio::test]
async fn with_wait_all_get_their_turn() {
    let lock = "{concurrent: 1, wait: 25s}";
    assert_eq!(contend("memory", 1, lock, 300).await, 0);
    assert_eq!(contend(&Redis::start().patient_store(), 2, lock, 2000).await, 0);
}

/// By the real clock, since the leases are Redis's. Both halves run at once, on a lock each.
#[tokio::test]
async fn a_lock_outlives_its_lease_but_not_its_gateway() {
    let pair = async |redis: &Redis| {
        let (store, lock) = (redis.patient_store(), "lock: {concurrent: 1}");
        (Stage::new(&store, lock).await, Stage::new(&store, lock).await)
    };
    let stores = [Redis::start(), Redis::start()];
    let ((living, rival), (dying, heir)) = (pair(&stores[0]).await, pair(&stores[1]).await);
    let _in_flight = (living.ask(GET).await, dying.ask(GET).await);
    dying.gateway.signal(Signal::KILL);
    let killed = Instant::now();
    assert!(!heir.is_free().await);

    eventually("the dead gateway's lock", async || {
        assert!(!rival.is_free().await);
        // Judged by when it was asked, so that a slow machine cannot fail it.
        let asked = killed.elapsed();
        let is_free = heir.is_free().await;
        assert!(is_free || asked < Duration::from_secs(15));
        tokio::time::sleep(Duration::from_millis(100)).await;
        is_free
    })
    .await;
    // The other lock was taken earlier, so by now its first lease has run out too.
    tokio::time::sleep_until((killed + Duration::from(LEASE)).into()).await;
    assert!(!rival.is_free().await);
}
