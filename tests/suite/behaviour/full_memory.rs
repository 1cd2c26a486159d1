//! What the memory store drops when it is full.

use std::ops::Range;
use std::sync::Arc;

use tollgate::limit::{Outcome, Terms};
use tollgate::store::{MemoryStore, Store, StoreSettings};

use super::*;
use crate::support::{Gateway, Upstream};

async fn holding(max_budgets: usize) -> Rig {
    Rig::on(StoreSettings::memory(max_budgets), None).await
}

async fn crowd(rig: &Rig, rate: &str, clients: usize) {
    let limit = terms("crowd", SlidingWindow, rate, None).into();
    for client in 0..clients {
        assert!(rig.ask(charge(&limit, &client.to_string(), 1)).await.allows());
    }
}

/// One request from each of these clients, and what it leaves them.
async fn visit(rig: &Rig, limit: &Arc<Terms>, clients: Range<usize>) -> Vec<u64> {
    let mut remaining = Vec::new();
    for client in clients {
        remaining.push(rig.ask(charge(limit, &client.to_string(), 1)).await.remaining);
    }
    remaining
}

fn memory(rig: &Rig) -> &MemoryStore {
    let Store::Embedded(store) = rig.engine.store() else { panic!("not in memory") };
    store.memory()
}

fn budgets(rig: &Rig) -> usize {
    memory(rig).budgets()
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
async fn budgets_and_bans_from_before_a_flood_stay() {
    for (size, earlier) in [(100, 80), (1_000, 850), (20_000, 16_000)] {
        let rig = holding(size).await;
        let mut monthly = terms("monthly", FixedWindow, "10/month", None);
        monthly.ban = Some(span("1h"));
        let monthly = Arc::new(monthly);
        assert_eq!(rig.admitted(&[&monthly], 9).await, 9);
        assert!(!rig.ask(charge(&monthly, "bob", 11)).await.allows());
        visit(&rig, &monthly, 0..earlier).await;
        assert_eq!((memory(&rig).dropped(), memory(&rig).is_full()), (0, false));

        // Each invented key is used up and banned, so none is cheaper to lose than an earlier one.
        for key in 0..size {
            for cost in [10, 1] {
                rig.ask(charge(&monthly, &format!("invented {key}"), cost)).await;
            }
        }
        assert!(budgets(&rig) <= size && memory(&rig).is_full());
        assert_eq!(memory(&rig).dropped() as usize + budgets(&rig), 2 + earlier + 2 * size);
        assert_eq!(rig.remaining(&monthly).await, 1);
        assert_eq!(rig.ask(charge(&monthly, "bob", 1)).await.outcome, Outcome::Banned);
        assert_eq!(visit(&rig, &monthly, 0..earlier).await, vec![8; earlier]);
        rig.sleep("2m");
        assert!(!memory(&rig).is_full());
    }
}

#[tokio::test]
async fn a_flood_leaves_another_limits_old_and_new_clients_alone() {
    for (earlier, later) in [(0, 400), (700, 100)] {
        let rig = holding(1_000).await;
        let flooded = Arc::new(terms("flooded", SlidingWindow, "5/day", None));
        let other = Arc::new(terms("other", SlidingWindow, "5/day", None));
        rig.hit(&flooded).await;
        visit(&rig, &other, 0..earlier).await;
        visit(&rig, &flooded, 0..5_000).await;
        for client in earlier..earlier + later {
            visit(&rig, &other, client..client + 1).await;
            visit(&rig, &flooded, 5_000 + 10 * client..5_010 + 10 * client).await;
        }
        let all = earlier + later;
        assert_eq!(visit(&rig, &other, 0..all).await, vec![3; all]);
        assert_eq!(rig.remaining(&flooded).await, 4);
    }
}

#[tokio::test]
async fn a_flood_on_two_limits_at_once_costs_neither_its_earlier_clients() {
    let rig = holding(1_000).await;
    let [a, b] = ["a", "b"].map(|name| Arc::new(terms(name, SlidingWindow, "5/day", None)));
    for limit in [&a, &b] {
        visit(&rig, limit, 0..200).await;
    }
    for round in 1_000..4_000 {
        visit(&rig, &a, 5 * round..5 * round + 5).await;
        visit(&rig, &b, round..round + 1).await;
    }
    for limit in [&a, &b] {
        assert_eq!(visit(&rig, limit, 0..200).await, vec![3; 200]);
    }
}

#[tokio::test]
async fn a_client_that_arrives_during_a_flood_is_limited() {
    let (rig, api, mut admitted) = (holding(1_000).await, limit(SlidingWindow, "20/day"), 0);
    visit(&rig, &api, 0..2_000).await;
    for round in 100..200 {
        admitted += usize::from(rig.hit(&api).await.allows());
        visit(&rig, &api, 50 * round..50 * round + 50).await;
    }
    assert_eq!(admitted, 20);
}

#[tokio::test]
async fn the_log_names_the_flooded_limit() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&format!(
        "upstream: {}\nstore: {{memory: {{max_budgets: 20}}}}\nalways: [calm, keys]\n\
         limits: {{calm: 1k/h, keys: {{by: query.key, rate: 5/h}}}}",
        upstream.url()
    ));
    for key in 0..40 {
        assert_eq!(gateway.get(&format!("/?key={key}")).await.status, 200);
    }
    let line = gateway.wait_for_log("the memory store is full");
    assert!(line.contains("keys") && !line.contains("calm"), "{line}");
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
