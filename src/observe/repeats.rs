//! Keeps a trouble that comes and goes from filling the log.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_hours(1);
/// In each period, a part logs this many lines, and any one of them this often.
const MOST_LINES: u32 = 20;
const MOST_REPEATS: u32 = 3;

/// By part: when its period began, and how often it has logged each line since.
#[derive(Default)]
pub(super) struct Repeats(HashMap<String, (Instant, HashMap<String, u32>)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Line {
    Logged,
    /// Logged, with a word that the next ones are not.
    Last,
    Skipped,
}

impl Repeats {
    pub fn count(&mut self, part: &str, text: &str, now: Instant) -> Line {
        self.0.retain(|_, (began, _)| now - *began < PERIOD);
        let period = self.0.entry(part.into());
        let (_, lines) = period.or_insert_with(|| (now, HashMap::new()));
        let repeats = lines.get(text).copied().unwrap_or(0);
        match (MOST_LINES - lines.values().sum::<u32>()).min(MOST_REPEATS - repeats) {
            0 => Line::Skipped,
            left => {
                lines.insert(text.into(), repeats + 1);
                if left == 1 { Line::Last } else { Line::Logged }
            }
        }
    }
}

impl Line {
    /// What follows the line in the log, if it is logged.
    pub fn suffix(self) -> Option<&'static str> {
        match self {
            Self::Logged => Some(""),
            Self::Last => Some(" (this keeps happening, and is not logged again for a while)"),
            Self::Skipped => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Line::{Last, Logged, Skipped};
    use super::*;

    #[test]
    fn a_repeated_line_is_held_back_until_the_next_period() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        let lines = [(); 4].map(|()| repeats.count("redis", "away", now));
        assert_eq!(lines, [Logged, Logged, Last, Skipped]);
        assert_eq!(repeats.count("redis", "full", now), Logged);
        assert_eq!(repeats.count("redis", "away", now + PERIOD), Logged);
    }

    #[test]
    fn ever_new_lines_of_one_part_have_a_bound_too() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        let lines = (0..100).map(|n| repeats.count("mysql", &format!("at {n}"), now));
        assert_eq!(lines.filter(|&line| line != Skipped).count(), 20);
        assert_eq!(repeats.count("redis", "away", now), Logged);
    }
}
