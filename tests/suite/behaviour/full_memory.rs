//! What the memory store drops when it is full.

use tollgate::store::{Store, StoreSettings};

use super::*;

async fn holding(max_budgets: usize) -> Rig {
    Rig::on(StoreSettings::memory(max_budgets), None).await
}

async fn crowd(rig: &Rig, rate: &str, clients: usize) {
    let limit = terms("crowd", SlidingWindow, rate, None).into();
    for client in 0..clients {
        assert!(rig.ask(charge(&limit, &client.to_string(), 1)).await.allows());
    }
}

fn budgets(rig: &Rig) -> usize {
    let Store::Embedded(store) = rig.engine.store() else { panic!("not in memory") };
    store.memory().budgets()
}

#[tokio::test]
async fn two_new_clients_taking_turns_are_both_limited() {
    for size in [3, 10, 1_000] {
        let rig = holding(size).await;
        crowd(&rig, "1/h", size).await;
        let (api, mut admitted) = (limit(SlidingWindow, "3/h"), 0);
        for client in ["alice", "bob"].repeat(10) {
            admitted += usize::from(rig.ask(charge(&api, client, 1)).await.allows());
        }
        assert_eq!(admitted, 6, "among {size}");
    }
}

#[tokio::test]
async fn a_used_up_budget_outlasts_a_crowd() {
    let (rig, api) = (holding(100).await, limit(SlidingWindow, "1/h"));
    assert!(rig.hit(&api).await.allows());
    crowd(&rig, "5/h", 5_000).await;
    assert!(!rig.hit(&api).await.allows());
    assert!(budgets(&rig) <= 100);
}

#[tokio::test]
async fn expired_budgets_go_before_idle_ones() {
    let (rig, api) = (holding(100).await, limit(SlidingWindow, "5/h"));
    rig.hit(&api).await;
    for _ in 0..5 {
        crowd(&rig, "1/s", 80).await;
        rig.sleep("1s");
        crowd(&rig, "1/2s", 80).await;
        rig.sleep("2s");
    }
    assert_eq!(rig.remaining(&api).await, 4);
}

#[tokio::test]
async fn the_longest_idle_goes_first() {
    let (rig, api) = (holding(100).await, limit(SlidingWindow, "5/h"));
    rig.ask(charge(&api, "bob", 1)).await;
    rig.hit(&api).await;
    crowd(&rig, "5/min", 90).await;
    rig.hit(&api).await;
    crowd(&rig, "5/h", 30).await;
    assert_eq!(rig.remaining(&api).await, 3);
    assert_eq!(rig.ask(charge(&api, "bob", 1)).await.remaining, 4);
}

#[tokio::test]
async fn memory_follows_the_clients_that_are_active() {
    let rig = holding(10_000).await;
    for round in 1..=30 {
        crowd(&rig, &format!("1/{round}s"), 200).await;
        rig.sleep("1m");
    }
    assert!(budgets(&rig) <= 800, "{}", budgets(&rig));
}
