//! Fixed windows that follow a time zone.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tollgate::clock::Micros;
use tollgate::limit::{Rule, Terms};

use super::*;

on_every_store!(a_window_closes_with_its_zones_calendar);

fn time(text: &str) -> Micros {
    Micros(text.parse::<Timestamp>().unwrap().as_microsecond().try_into().unwrap())
}

async fn a_window_closes_with_its_zones_calendar(rig: Rig) {
    for (rate, zone, first_use, closes) in [
        ("1/min", "UTC", "2027-01-05T10:00:59Z", "2027-01-05T10:01:00Z"),
        ("1/15min", "UTC", "2027-01-05T10:15:00Z", "2027-01-05T10:30:00Z"),
        ("1/h", "Asia/Kolkata", "2027-01-05T10:00:00Z", "2027-01-05T10:30:00Z"),
        // The day on which summer time starts has 23 hours.
        ("1/day", "Europe/Paris", "2027-03-27T23:00:00Z", "2027-03-28T22:00:00Z"),
        ("1/week", "UTC", "2027-04-05T00:00:00Z", "2027-04-12T00:00:00Z"),
        ("1/month", "America/New_York", "2027-12-01T05:00:00Z", "2028-01-01T05:00:00Z"),
        ("1/month", "UTC", "2028-02-29T12:00:00Z", "2028-03-01T00:00:00Z"),
    ] {
        let rule = Rule::new(FixedWindow, rate.parse().unwrap(), None).unwrap();
        let quota =
            Arc::new(Terms::new("quota", rule.in_zone(TimeZone::get(zone).unwrap()).unwrap()));
        rig.clock.set(time(first_use));
        assert_eq!(rig.hit(&quota).await.reset, time(closes) - time(first_use), "{rate} {zone}");
        rig.clock.set(time(closes) - MOMENT);
        assert!(!rig.hit(&quota).await.allows());
        rig.clock.set(time(closes));
        assert!(rig.hit(&quota).await.allows());
    }
}
