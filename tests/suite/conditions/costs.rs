//! Costs that a request names.

use super::{left, start};

const POLICY: &str = "limits:
  units: {rate: 100/h, cost: query.n or 10}
  jobs: {concurrent: 1}
routes:
  - {match: /fixed, limits: [units, jobs], cost: 5}
  - {match: /*, limits: units}";

#[tokio::test]
async fn a_cost_comes_from_the_request_or_its_fallback() {
    let (gateway, _upstream) = start(POLICY);
    assert_eq!(left(&gateway.get("/?n=7").await), "units=93");
    assert_eq!(left(&gateway.get("/").await), "units=83");
    // A route's cost replaces it, and takes no more slots.
    assert_eq!(left(&gateway.get("/fixed?n=50").await), "units=78 jobs=0");
}

#[tokio::test]
async fn a_cost_that_cannot_be_paid_charges_nothing() {
    let (gateway, _upstream) = start(POLICY);
    for cost in ["0", "-1", "1.5", "1e3", "ten", "%2B1"] {
        assert_eq!(gateway.get(&format!("/?n={cost}")).await.status, 400, "{cost}");
    }
    for cost in ["101", "18446744073709551617", &"9".repeat(400)] {
        let reply = gateway.get(&format!("/?n={cost}")).await;
        assert_eq!((reply.status, reply.header("retry-after")), (429, None), "{cost}");
    }
    assert_eq!(left(&gateway.get("/?n=100").await), "units=0");
}
