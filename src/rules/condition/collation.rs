//! What can be said of two texts under a collation, from its name alone.
//!
//! Collations take `é` for `e`, `ß` for `ss`, and some characters for nothing at all. So a character
//! whose weight is not known here may stand for any text, or for none.

use std::ops::RangeInclusive;

use super::Meets;

/// Letters and digits that no collation for general use ignores: ASCII, Latin, Greek, Cyrillic,
/// Hebrew, Arabic, Devanagari, Thai, kana, Chinese and Hangul.
const NEVER_IGNORED: [RangeInclusive<char>; 13] = [
    '!'..='~',
    '\u{c0}'..='\u{24f}',
    '\u{391}'..='\u{3c9}',
    '\u{400}'..='\u{45f}',
    '\u{5d0}'..='\u{5ea}',
    '\u{621}'..='\u{63a}',
    '\u{641}'..='\u{64a}',
    '\u{905}'..='\u{939}',
    '\u{e01}'..='\u{e2e}',
    '\u{3041}'..='\u{3096}',
    '\u{30a1}'..='\u{30fa}',
    '\u{4e00}'..='\u{9fa5}',
    '\u{ac00}'..='\u{d7a3}',
];

#[derive(Debug, Clone, Copy)]
pub struct Collation {
    family: Family,
    ignores_case: bool,
    /// PAD SPACE: spaces at the end do not count.
    pads: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Family {
    Binary,
    /// A collation of Unicode for no language in particular.
    Unicode,
    /// One of another character set that is known to keep ASCII's characters apart.
    Legacy,
    /// Any other. A language may take `j` for `i`, or `I` for no `i`.
    Tailored,
    /// `macce_general_ci` takes `m` for `n`, so no difference is trusted.
    Irregular,
}

impl Collation {
    pub fn named(name: &str) -> Self {
        let (charset, rest) = name.split_once('_').unwrap_or((name, "bin"));
        let has = |part| rest.split('_').any(|own| own == part);
        let is_general = rest.split('_').all(|part| {
            let mut neutral =
                "general unicode mysql500 520 0900 uca1400 nopad ai as ci cs".split(' ');
            neutral.any(|neutral| neutral == part)
        });
        let family = match charset {
            _ if has("bin") => Family::Binary,
            "utf8" | "utf8mb3" | "utf8mb4" | "ucs2" | "utf16" | "utf16le" | "utf32"
                if is_general =>
            {
                Family::Unicode
            }
            "ascii" | "latin1" if is_general || has("swedish") => Family::Legacy,
            "macce" => Family::Irregular,
            _ => Family::Tailored,
        };
        Self {
            family,
            ignores_case: has("ci"),
            pads: !(charset == "binary" || has("0900") || has("nopad")),
        }
    }

    /// Unless the collation is binary, texts that differ only in case or in trailing spaces are
    /// never called different: the application may well take them for the same.
    pub fn equal(self, a: &str, b: &str) -> Meets {
        let (short_a, short_b) = (a.trim_end_matches(' '), b.trim_end_matches(' '));
        let same_end = self.pads || a.len() - short_a.len() == b.len() - short_b.len();
        let (a, b) = (short_a, short_b);
        match self.family {
            _ if same_end && a == b => Meets::Yes,
            Family::Binary => Meets::No,
            Family::Irregular => Meets::Unknown,
            Family::Tailored => Meets::unknown_if(may_be_equal_in_a_language(a, b)),
            _ if same_end && self.ignores_case && a.eq_ignore_ascii_case(b) => Meets::Yes,
            _ => Meets::unknown_if(self.may_be_equal(a, b)),
        }
    }

    /// The character without its case, if it has a weight that no other known one shares.
    fn known(self, character: char) -> Option<char> {
        match character {
            ' '..='~' => Some(character.to_ascii_lowercase()),
            // These are `и` with an accent.
            'й' | 'Й' => None,
            'А'..='я' | '\u{4e00}'..='\u{9fa5}' if self.family == Family::Unicode => {
                character.to_lowercase().next()
            }
            _ => None,
        }
    }

    fn may_be_equal(self, a: &str, b: &str) -> bool {
        let (mut a, mut b) = (a.chars(), b.chars());
        // Take off what the two share, from the front and then from the back.
        for step in [Iterator::next, DoubleEndedIterator::next_back] {
            loop {
                let (mut rest_a, mut rest_b) = (a.clone(), b.clone());
                let next = [step(&mut rest_a), step(&mut rest_b)];
                match next.map(|character| self.known(character?)) {
                    [Some(x), Some(y)] if x == y => (a, b) = (rest_a, rest_b),
                    [Some(_), Some(_)] => return false,
                    _ => break,
                }
            }
        }
        let (a, b) = (a.as_str(), b.as_str());
        self.may_spell(a, b) && self.may_spell(b, a)
    }

    /// False if all of `whole` is known, and `text` has a character for which it has no place.
    fn may_spell(self, text: &str, whole: &str) -> bool {
        if whole
            .chars()
            .any(|character| self.known(character).is_none())
        {
            return true;
        }
        let mut places = whole.chars().map(|character| self.known(character));
        let counts = |character: &char| NEVER_IGNORED.iter().any(|it| it.contains(character));
        text.chars()
            .filter(counts)
            .all(|character| match self.known(character) {
                None => places.next().is_some(),
                known => places.any(|place| place == known),
            })
    }
}

/// Languages ignore punctuation, merge letters, and take `ccs` for `cscs`. None of them loses a
/// digit, or makes a letter out of nothing.
fn may_be_equal_in_a_language(a: &str, b: &str) -> bool {
    let letters = |text: &str| {
        let letters = text.bytes().filter(u8::is_ascii_alphabetic);
        let merged = letters.filter_map(|letter| match letter.to_ascii_lowercase() {
            b'j' | b'y' => Some(b'i'),
            b'v' | b'w' => Some(b'u'),
            b'h' => None,
            other => Some(other),
        });
        merged.fold(0_u32, |set, letter| set | 1 << (letter - b'a'))
    };
    // Some older character sets give letters' weights to other punctuation.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _-.,:/".contains(&byte);
    let digits = |text| str::bytes(text).filter(u8::is_ascii_digit);
    !a.bytes().chain(b.bytes()).all(is_plain) || letters(a) == letters(b) && digits(a).eq(digits(b))
}
