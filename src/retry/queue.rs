//! The queues of the ladder, and which of them a letter goes to.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Dead,
    /// Letters whose wait is over. Every delay ends here, even one that is no longer configured.
    Due,
    /// Letters that wait equally long, so that none is held up by the one before it.
    Wait {
        millis: u32,
    },
}

impl Queue {
    /// The queue for a letter that has failed `attempts` times.
    pub fn after(attempts: u32, delays: &[Duration]) -> Self {
        let delay = delays.get(attempts.saturating_sub(1) as usize);
        delay.map_or(Self::Dead, Self::for_delay)
    }

    /// Each queue once, with those that letters wait in after the one that they lead to.
    pub fn all(delays: &[Duration]) -> BTreeSet<Self> {
        let waits = delays.iter().map(Self::for_delay);
        waits.chain([Self::Due, Self::Dead]).collect()
    }

    fn for_delay(delay: &Duration) -> Self {
        match u32::try_from(delay.as_millis()).unwrap_or(u32::MAX) {
            0 => Self::Due,
            millis => Self::Wait { millis },
        }
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Dead => f.write_str("dead"),
            Self::Due => f.write_str("due"),
            Self::Wait { millis } => {
                let delay = humantime::format_duration(Duration::from_millis(millis.into()));
                write!(f, "wait.{}", delay.to_string().replace(' ', ""))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distinct_delay_has_a_queue_named_for_it() {
        let queues = Queue::all(&[90_000, 250, 0, 250].map(Duration::from_millis));
        let names: Vec<_> = queues.iter().map(Queue::to_string).collect();
        assert_eq!(names, ["dead", "due", "wait.250ms", "wait.1m30s"]);
    }
}
