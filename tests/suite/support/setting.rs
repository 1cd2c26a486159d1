//! Numbers that a run of the tests takes from its environment, such as `TOLLGATE_SEED`.

pub fn setting(name: &str, default: u64) -> u64 {
    let chosen = std::env::var(name).ok().filter(|text| !text.is_empty());
    chosen.map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number"))
    })
}
