//! The statement classifier: any text gets a class, and no comment or name can hide a TRUNCATE.

#![cfg_attr(not(test), no_main)]

use cachetail::source::{Column, Dialect, Effect, Statement, TableName, quote};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    for backslash_escapes in [true, false] {
        let dialect = Dialect {
            backslash_escapes,
            is_mariadb: bytes.len().is_multiple_of(2),
        };
        let classify = |sql: &str| Statement::classify(sql, "shop", dialect);
        if let Statement::Ddl(tables) = classify(&text) {
            assert!(tables.len() <= text.len());
        }
        let comment = text.replace('*', "");
        assert_eq!(
            classify(&format!("/* {comment} */ TRUNCATE {}", quote(&text))),
            Statement::Ddl(vec![(TableName::new("shop", &*text), Effect::Rows)])
        );
    }
    // Declared types go through the same tokenizer.
    let column = Column {
        declared: text.into(),
        ..Column::text("c")
    };
    column.kind();
});
