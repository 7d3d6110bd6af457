//! What one clause of ALTER TABLE may do.

use super::tokens::Parser;
use super::{Effect, TableName};

/// Clauses that leave every column and every row as it is.
const HARMLESS: &str = "ALGORITHM LOCK ALTER COMMENT AUTO_INCREMENT ROW_FORMAT KEY_BLOCK_SIZE \
    STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES DEFAULT CHARACTER CHARSET COLLATE FORCE \
    ENABLE DISABLE ANALYZE OPTIMIZE REBUILD COALESCE REMOVE PARTITION";

pub fn effect(mut clause: Parser) -> Option<Effect> {
    if clause.eat("ADD") {
        let index = clause.eat("INDEX KEY UNIQUE FULLTEXT SPATIAL CHECK PARTITION")
            || clause.eat("CONSTRAINT") && !clause.has("FOREIGN PRIMARY");
        return (!index).then_some(Effect::Layout);
    }
    if clause.eat("DROP RENAME") {
        if clause.eat("FOREIGN CONSTRAINT PRIMARY") {
            return Some(Effect::Layout);
        }
        return (!clause.eat("INDEX KEY CHECK")).then_some(Effect::Rows);
    }
    let may_rename = clause.eat("CHANGE");
    if may_rename || clause.eat("MODIFY") {
        clause.eat_all("COLUMN IF EXISTS");
        let mut name = || clause.name().map(str::to_lowercase);
        let renames = may_rename && name() != name();
        // A generated column's values follow its expression, which layouts do not hold.
        return Some(match renames || clause.has("AS") {
            true => Effect::Rows,
            false => Effect::Layout,
        });
    }
    if clause.eat("CONVERT") && clause.eat("TO") {
        return Some(Effect::Layout);
    }
    if clause.eat("REORGANIZE") {
        // A row whose value none of the new lists has is dropped without a word.
        return clause.has("IN").then_some(Effect::Rows);
    }
    let keeps_rows = match clause.seek("ENGINE") {
        true => clause.has("InnoDB MyISAM Aria"),
        false => clause.rest.is_empty() || clause.eat(HARMLESS),
    };
    (!keeps_rows).then_some(Effect::Rows)
}

/// The table's new name, or the table that it trades a partition with.
pub fn other_table(mut clause: Parser) -> Option<TableName> {
    if clause.eat("RENAME") {
        if clause.eat("COLUMN INDEX KEY") {
            return None;
        }
        clause.eat("TO AS");
        return clause.table();
    }
    clause.seek("TABLE").then(|| clause.table())?
}
