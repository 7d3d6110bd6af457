//! Refuses a file whose tree would overflow the stack or fill the memory, before that tree is
//! built. Syntax errors are left to the parser that builds it.

use std::collections::HashMap;

use toml_parser::lexer::TokenKind;
use yaml_rust2::parser::{Event, Parser};

const DEEPEST: usize = 32;
const MOST_REPEATED_VALUES: usize = 500_000;
const MOST_REPEATED_BYTES: usize = 8 << 20;

fn too_deep() -> String {
    format!("settings are nested more than {DEEPEST} deep")
}

/// The TOML parser bounds brackets and dotted keys, but not the two together.
pub fn check_toml(text: &str) -> Result<(), String> {
    // For each open bracket, the one that closes it and the depth inside.
    let mut open: Vec<(TokenKind, usize)> = Vec::new();
    let mut dots = 0;
    for token in toml_parser::Source::new(text).lex() {
        let depth = open.last().map_or(0, |&(_, depth)| depth) + dots;
        if depth > DEEPEST {
            return Err(too_deep());
        }
        match token.kind() {
            TokenKind::Dot => {
                dots += 1;
                continue;
            }
            TokenKind::LeftCurlyBracket => open.push((TokenKind::RightCurlyBracket, depth + 1)),
            TokenKind::LeftSquareBracket => open.push((TokenKind::RightSquareBracket, depth + 1)),
            TokenKind::Comma => {}
            TokenKind::Newline if open.is_empty() => {}
            other if open.pop_if(|(closer, _)| *closer == other).is_some() => {}
            _ => continue,
        }
        dots = 0;
    }
    Ok(())
}

/// A YAML value with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(text: &str) -> Self {
        Self {
            values: 1,
            bytes: text.len(),
            depth: 0,
        }
    }

    fn add(&mut self, inner: Self) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + 1);
    }
}

/// The YAML parser copies a value once for its anchor and once for each alias.
pub fn check_yaml(text: &str) -> Result<(), String> {
    let mut parser = Parser::new_from_str(text);
    // Each open list or table, with the number of its anchor, or 0.
    let mut open: Vec<(Size, usize)> = Vec::new();
    let mut anchors: HashMap<usize, Size> = HashMap::new();
    let mut repeated = Size::default();
    while let Ok((event, _)) = parser.next_token() {
        let (size, anchor) = match event {
            Event::StreamEnd => break,
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() >= DEEPEST => {
                return Err(too_deep());
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((Size::of(""), anchor));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => (Size::of(&text), anchor),
            Event::Alias(anchor) => {
                let size = anchors.get(&anchor).copied().unwrap_or(Size::of(""));
                repeated.add(size);
                (size, 0)
            }
            _ => continue,
        };
        if anchor > 0 {
            anchors.insert(anchor, size);
            repeated.add(size);
        }
        if open.len() + size.depth > DEEPEST {
            return Err(too_deep());
        }
        if repeated.values > MOST_REPEATED_VALUES || repeated.bytes > MOST_REPEATED_BYTES {
            return Err(format!(
                "anchors and aliases repeat more than {MOST_REPEATED_VALUES} values or {} MiB of \
                 text; use fewer aliases inside anchors",
                MOST_REPEATED_BYTES >> 20
            ));
        }
        if let Some((outer, _)) = open.last_mut() {
            outer.add(size);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_long_but_shallow_passes() {
        let toml = "[[a.b]]\nc.d = { e = [1.5, 2.5], f = '[[{{...' } # [[[\n".repeat(100);
        assert_eq!(check_toml(&toml), Ok(()));
        assert_eq!(
            check_toml(&format!("a = [{}]", "1.5,\n".repeat(100))),
            Ok(())
        );
        let rules = "- { table: t, where: *live }\n".repeat(10_000);
        let yaml = format!("- &live {{ state: [live, sale], gone: {{ null: true }} }}\n{rules}");
        assert_eq!(check_yaml(&yaml), Ok(()));
    }
}
