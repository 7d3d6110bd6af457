//! How large a Bloom filter is, and which of its bits stand for a value.

use std::f64::consts::LN_2;

use highway::{HighwayHash, HighwayHasher, Key};

/// The key with which Redisson hashes.
const KEY: Key = Key([
    0x9e37_79b9_7f4a_7c15,
    0xf39c_c060_5ced_c834,
    0x1082_276b_f3a2_7251,
    0xf86c_6a11_d0c1_8e95,
]);
/// Redisson's limit, which leaves the last two bits of a Redis string free.
const MOST_BITS: u64 = (1 << 32) - 2;
/// Enough for any rate that an `f64` can express.
const MOST_HASHES: u64 = 1100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub(super) bits: u64,
    pub(super) hashes: u64,
}

impl Shape {
    /// The shape that Redisson would choose, or why there is none.
    pub fn for_items(expected_items: u64, false_positive_rate: f64) -> Result<Self, String> {
        let items = expected_items as f64;
        let bits = (-items * false_positive_rate.ln() / (LN_2 * LN_2)) as u64;
        let hashes = (bits as f64 / items * LN_2).round() as u64;
        Self::new(bits, hashes.max(1)).ok_or_else(|| {
            format!(
                "no Bloom filter holds {expected_items} items at a false-positive rate of \
                 {false_positive_rate}; give a rate between 0 and 1, and as many items as make \
                 between 1 bit and 512 MiB"
            )
        })
    }

    pub(super) fn new(bits: u64, hashes: u64) -> Option<Self> {
        let fits = (1..=MOST_BITS).contains(&bits) && (1..=MOST_HASHES).contains(&hashes);
        fits.then_some(Self { bits, hashes })
    }

    pub fn offsets(self, value: &[u8]) -> impl Iterator<Item = u64> {
        let [first, second] = HighwayHasher::new(KEY).hash128(value);
        let steps = [second, first].into_iter().cycle();
        let sums = steps.scan(first, |sum, step| {
            Some(std::mem::replace(sum, sum.wrapping_add(step)))
        });
        let offsets = sums.map(move |sum| (sum & (u64::MAX >> 1)) % self.bits);
        offsets.take(self.hashes as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_make_no_filter_are_refused() {
        let rates = [0.0, 1.0, 1.5, -0.1, f64::NAN].map(|rate| (1000, rate));
        for (items, rate) in rates.into_iter().chain([(0, 0.01), (500_000_000, 0.01)]) {
            assert!(Shape::for_items(items, rate).is_err(), "{items} at {rate}");
        }
        assert!(Shape::for_items(400_000_000, 0.01).is_ok());
    }
}
