//! Usage that `count` never saw: from before it was added, or from a gateway without it.

use std::sync::Arc;

use tollgate::clock::Span;
use tollgate::engine::Reserved;
use tollgate::limit::{Algorithm, Outcome, Reserve, Terms};

use tollgate::store::{RedisSettings, StoreSettings};

use super::*;
use crate::support::{Cluster, PATIENCE};

on_every_store!(
    count_added_to_a_used_up_quota_gives_the_true_wait_at_once,
    usage_that_nothing_confirms_soon_gives_the_true_wait,
    each_response_renews_the_hope_for_the_others,
    the_ban_starts_once_the_rest_is_overdue,
    a_refusal_alone_starts_no_ban,
);

/// One limit without `count`, and with it.
fn versions(algorithm: Algorithm, rate: &str, ban: Option<&str>) -> [Arc<Terms>; 2] {
    let plain = terms(&format!("{algorithm:?}"), algorithm, rate, None);
    let mut counting = plain.clone();
    (counting.reserve, counting.ban) = (Reserve::Count, ban.map(span));
    [plain.into(), counting.into()]
}

async fn count_added_to_a_used_up_quota_gives_the_true_wait_at_once(rig: Rig) {
    for algorithm in ALGORITHMS {
        let [plain, counting] = versions(algorithm, "3/month", None);
        assert_eq!(rig.admitted(&[&plain], 3).await, 3);
        assert_eq!(rig.hit(&counting).await, rig.hit(&plain).await);
    }
}

async fn usage_that_nothing_confirms_soon_gives_the_true_wait(rig: Rig) {
    for algorithm in ALGORITHMS {
        let [plain, counting] = versions(algorithm, "3/month", None);
        for limit in [&counting, &plain, &counting] {
            assert!(rig.hit(limit).await.allows());
        }
        assert_eq!(rig.hit(&counting).await.retry, Some(Span::SECOND));
        for pause in ["10s", "1h", "5d"] {
            rig.sleep(pause);
            assert_eq!(rig.hit(&counting).await, rig.hit(&plain).await, "{algorithm:?}");
        }
    }
}

async fn each_response_renews_the_hope_for_the_others(rig: Rig) {
    for algorithm in ALGORITHMS {
        let [_, login] = versions(algorithm, "2/h", Some("1d"));
        let (mut wrong, mut right) = (rig.permit(&login, 1).await, rig.permit(&login, 1).await);
        assert_eq!(rig.hit(&login).await.outcome, Outcome::Busy);
        rig.sleep("9s");
        wrong.settle(|_| Reserved::Stands);
        rig.engine.store().flush().await.unwrap();
        rig.sleep("9s");
        assert_eq!(rig.hit(&login).await.outcome, Outcome::Busy);
        rig.sleep("40s");
        assert_eq!(rig.hit(&login).await.outcome, Outcome::Exhausted);
        right.settle(|_| Reserved::Cost(0));

        rig.sleep("1m");
        let _in_flight = rig.permit(&login, 1).await;
        assert_eq!(rig.hit(&login).await.outcome, Outcome::Busy);
    }
}

async fn the_ban_starts_once_the_rest_is_overdue(rig: Rig) {
    for algorithm in ALGORITHMS {
        let [plain, login] = versions(algorithm, "3/h", Some("1d"));
        for limit in [&plain, &plain, &login] {
            assert!(rig.hit(limit).await.allows());
        }
        rig.engine.store().flush().await.unwrap();
        rig.sleep("1m");
        let verdict = rig.hit(&login).await;
        let left = span("1d") - span("1m");
        assert_eq!((verdict.outcome, verdict.retry), (Outcome::Banned, Some(left)));
    }
}

async fn a_refusal_alone_starts_no_ban(rig: Rig) {
    for algorithm in ALGORITHMS {
        let [plain, login] = versions(algorithm, "3/h", Some("1d"));
        assert_eq!(rig.admitted(&[&plain], 3).await, 3);
        assert_eq!(rig.hit(&login).await.outcome, Outcome::Busy);
        rig.sleep("2m");
        assert_eq!(rig.hit(&login).await.outcome, Outcome::Exhausted);
    }
}

#[tokio::test]
async fn on_a_cluster() {
    let cluster = Cluster::start().await;
    let rig = async |test: &str| {
        let (prefix, timeout) = (test.into(), PATIENCE.into());
        let settings = RedisSettings { prefix, timeout, ..cluster.settings(3) };
        Rig::on(StoreSettings::Redis(settings), None).await
    };
    one_after_another(&rig).await;
}
