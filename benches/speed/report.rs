//! Markdown tables, printed a row at a time.

use crate::contender::Run;

pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| | {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

/// Begins a table for [`run`] and [`limit`], whose column of ratios is called `ratio`.
pub fn runs(title: &str, ratio: &str) {
    table(
        title,
        &["rows/s", ratio, "CPU a row", "the servers'", "peak memory"],
    );
}

pub fn run(name: &str, run: Run, ratio: f64) {
    let [cpu, servers] = [run.cpu, run.servers_cpu].map(|time| format!("{time:.2} µs"));
    let memory = megabytes(run.peak_memory);
    row(name, &[count(run.rate), times(ratio), cpu, servers, memory]);
}

pub fn limit(name: &str, rate: f64, ratio: f64) {
    let mut cells = vec![count(rate), times(ratio)];
    cells.resize(5, String::new());
    row(name, &cells);
}

pub fn count(number: f64) -> String {
    match number {
        1e6.. => format!("{:.2}M", number / 1e6),
        1e5.. => format!("{:.0}k", number / 1e3),
        1e3.. => format!("{:.1}k", number / 1e3),
        _ => format!("{number:.0}"),
    }
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.0} MB", bytes as f64 / 1e6)
}
