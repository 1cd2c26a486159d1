//! A report as text for a terminal.

use jiff::Timestamp;

use super::{LimitReport, Report};

const WORST: usize = 5;

pub fn summary(report: &Report) -> String {
    let mut lines = vec![match report.requests {
        0 => "No requests.".into(),
        requests => format!(
            "{} from {} to {} UTC\n{} would have been refused ({}).",
            count(requests, "request"),
            time(report.from),
            time(report.to),
            grouped(report.refused),
            share(report.refused, requests),
        ),
    }];
    for limit in &report.limits {
        lines.push(String::new());
        lines.extend(limit_lines(limit).iter().map(|line| printable(line)));
    }
    if !report.left_out.is_empty() {
        lines.push("\nLeft out:".into());
        let each = report.left_out.iter();
        lines.extend(each.map(|out| printable(&format!("  {}: {}", out.limit, out.why))));
    }
    let notes = notes(report);
    if !notes.is_empty() {
        lines.push("\nNotes:".into());
        lines.extend(notes.iter().map(|note| format!("  {}", printable(note))));
    }
    lines.join("\n") + "\n"
}

fn limit_lines(limit: &LimitReport) -> Vec<String> {
    let (mode, verb) = match limit.on_limit {
        "reject" => (String::new(), "refused"),
        mode => (format!(" ({mode})"), "over"),
    };
    let mut lines = vec![format!("{}: {} by {}{mode}", limit.name, limit.rate, limit.by)];
    let Some(peaks) = &limit.peaks else {
        lines.push("  No request met it.".into());
        return lines;
    };
    lines.push(format!(
        "  {verb:9} {} of {} ({}), {} of {} ({})",
        grouped(limit.refused),
        count(limit.requests, "request"),
        share(limit.refused, limit.requests),
        grouped(limit.clients_refused),
        count(limit.clients, "client"),
        share(limit.clients_refused, limit.clients),
    ));
    let [p50, p90, p99, p999, max] =
        [peaks.p50, peaks.p90, peaks.p99, peaks.p999, peaks.max].map(grouped);
    lines.push(format!(
        "  peak use  median {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, most {max} {}",
        peaks.unit
    ));
    lines.push(format!("  to spare  99.9% of clients: {}", peaks.suggested));
    lines.push(format!("  {:>9} {:>11} {:>9}  CLIENT", verb.to_uppercase(), "REQUESTS", "PEAK"));
    lines.extend(limit.worst.iter().take(WORST).map(|it| {
        let [refused, requests, peak] = [it.refused, it.requests, it.peak].map(grouped);
        format!("  {refused:>9} {requests:>11} {peak:>9}  {}", it.client)
    }));
    lines
}

fn notes(report: &Report) -> Vec<String> {
    let counted = [
        (report.rejected, "request", "would have got 400, 401 or 403 before any limit"),
        (report.unreadable, "line", "could not be read"),
        (report.without_request, "line", "held no request"),
        (report.late, "request", "came too far out of order, and ran late"),
        (
            report.too_late,
            "request",
            "came far too late to be replayed. Name each file, and do not join them",
        ),
    ];
    (counted.into_iter().filter(|(number, ..)| *number > 0))
        .map(|(number, noun, fate)| format!("{} {fate}.", count(number, noun)))
        .chain(report.notes.iter().cloned())
        .collect()
}

/// Without what a terminal would obey, or what turns the text around.
pub(super) fn printable(text: &str) -> String {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(is_active, "\u{fffd}")
}

fn time(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|at| Timestamp::from_second(at).ok());
    time.unwrap_or(Timestamp::MAX).strftime("%F %T").to_string()
}

fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if part > 0 && percent < 0.05 => "under 0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}
