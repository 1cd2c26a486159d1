//! A limit's `count` and `settle`.

use std::sync::Arc;

use crate::config::reader::{Block, Value};
use crate::policy::{Formula, Settling, Statuses};

pub fn read(block: Block<'_>) -> Settling {
    let settling = match (block.get("count"), block.get("settle")) {
        (None, None) => None,
        (Some(count), None) => {
            count.one_or_more(statuses).map(|sets| Settling::Count(sets.into_iter().collect()))
        }
        (None, Some(settle)) => {
            if block.get("cost").is_none() && !block.has_misspelt("cost") {
                let fix = "add `cost`: the units to reserve until the response tells the true cost";
                settle.report("`settle` needs a `cost`", fix);
            }
            formula(settle).map(|formula| Settling::Settle(Arc::new(formula)))
        }
        (Some(_), Some(settle)) => settle.refuse(
            "a limit cannot have both `count` and `settle`",
            "each decides what a response costs; keep one, or write two limits",
        ),
    };
    settling.unwrap_or_default()
}

fn statuses(value: Value<'_>) -> Option<Statuses> {
    value.text()?.trim().parse().map(Some).unwrap_or_else(|error| {
        let fix = "`count` lists the statuses that count, as in `[401, 403]` or `2xx`";
        value.refuse(format!("`{}` is {error}", value.written()), fix)
    })
}

fn formula(value: Value<'_>) -> Option<Formula> {
    value.text()?.parse().map(Some).unwrap_or_else(|error| {
        let fix = "write `header.NAME`, `json.PATH` or `bytes`, or join them with `+` and `or`";
        value.refuse(format!("cannot settle by `{}`: {error}", value.written()), fix)
    })
}
