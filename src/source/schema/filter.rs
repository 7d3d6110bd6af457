//! canal's table filter: regular expressions between commas, of which one must match the whole
//! of `database.table`, in any letter case.

use std::fmt;
use std::str::FromStr;

use regex::{RegexSet, RegexSetBuilder};

const LONGEST: usize = 256 << 10;
/// A class such as `\w` takes kilobytes while it is parsed, before the library's own limit applies.
const MOST_CLASSES: usize = 2000;

#[derive(Debug, Clone)]
pub struct Filter {
    text: String,
    expressions: RegexSet,
}

impl Filter {
    pub fn matches(&self, name: &str) -> bool {
        self.expressions.is_match(name)
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A properties file doubles each backslash, and filters are copied from there as they are.
        let text = text.replace(r"\\", r"\");
        let is_class = |rest: &&str| rest.starts_with(['d', 'D', 'p', 'P', 's', 'S', 'w', 'W']);
        if text.len() > LONGEST || text.split('\\').skip(1).filter(is_class).count() > MOST_CLASSES
        {
            return Err(format!(
                r"use at most {} KiB, and {MOST_CLASSES} classes such as \w",
                LONGEST >> 10
            ));
        }
        let parts = text.split(',').map(str::trim).filter(|it| !it.is_empty());
        let expressions = RegexSetBuilder::new(parts.map(|part| format!("^(?:{part})$")))
            .case_insensitive(true)
            .build();
        let expressions = expressions.map_err(|error| {
            let error = error.to_string();
            let why = error.rsplit("error: ").next().unwrap_or_default();
            format!(r"{why}; write regular expressions between commas, as in 'shop\..*,crm\.user'")
        })?;
        Ok(Self { text, expressions })
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(filter: &str) -> Vec<&'static str> {
        let filter: Filter = filter.parse().unwrap();
        let names = ["shop.sku", "Shop.SKU_2", "shop_1.order", "myshop.sku"];
        names.into_iter().filter(|n| filter.matches(n)).collect()
    }

    #[test]
    fn an_expression_matches_a_whole_name_in_any_case() {
        assert_eq!(matched("shop.sku"), ["shop.sku"]);
        assert_eq!(matched(r"shop\..*"), ["shop.sku", "Shop.SKU_2"]);
        assert_eq!(matched(r"shop\\..*"), ["shop.sku", "Shop.SKU_2"]);
        assert_eq!(
            matched(r"shop_\d+\.order, shop.sku|x"),
            ["shop.sku", "shop_1.order"]
        );
        assert_eq!(matched(""), [""; 0]);
    }
}
