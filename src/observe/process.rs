//! The process's own figures, under the names that every Prometheus client gives them.

use std::fmt::Write;
use std::fs;

/// Linux reports times in hundredths of a second, whatever its own clock.
const TICKS: f64 = 100.0;

/// The figures in Prometheus's text format. Those that `/proc` does not give are left out.
pub(super) fn render() -> String {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    // Fields are numbered as in proc(5), and the second is a name that may hold spaces.
    let seconds = |field: usize| {
        let text = stat.rsplit_once(") ")?.1.split(' ').nth(field - 3)?;
        Some(text.parse::<f64>().ok()? / TICKS)
    };
    let sum = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
    let open = fs::read_dir("/proc/self/fd").map(|files| files.count() as f64);
    let figures = [
        (
            "cpu_seconds_total",
            "User and system CPU time.",
            sum(seconds(14), seconds(15)),
        ),
        (
            "start_time_seconds",
            "When the process started, since the Unix epoch.",
            sum(number("/proc/stat", "btime"), seconds(22)),
        ),
        (
            "resident_memory_bytes",
            "Resident memory.",
            number("/proc/self/status", "VmRSS:").map(|kibibytes| kibibytes * 1024.0),
        ),
        ("open_fds", "Open file descriptors.", open.ok()),
        (
            "max_fds",
            "The limit on open file descriptors.",
            number("/proc/self/limits", "Max open files"),
        ),
    ];
    let mut text = String::new();
    for (name, help, value) in figures {
        let Some(value) = value else { continue };
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(text, "# HELP process_{name} {help}");
        let _ = writeln!(text, "# TYPE process_{name} {kind}");
        let _ = writeln!(text, "process_{name} {value}\n");
    }
    text
}

/// The first number on the line of `file` that begins with `label`.
fn number(file: &str, label: &str) -> Option<f64> {
    let text = fs::read_to_string(file).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}
