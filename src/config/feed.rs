//! The `[feed]` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::OneOrMany;
use crate::endpoint::Endpoint;
use crate::feed::Settings;
use crate::source::{Filter, TablePattern};

/// AMQP's limit for a name.
const LONGEST: usize = 255;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Feed {
    exchange: String,
    routing_key: Option<String>,
    content_type: Option<String>,
    filter: Option<OneOrMany>,
    exclude: Option<OneOrMany>,
    ddl: Option<bool>,
    resume: Option<String>,
}

impl Feed {
    pub fn resolve(self, rabbitmq: Option<Endpoint>) -> Result<Settings, String> {
        let routing_key = self.routing_key.unwrap_or("{database}.{table}".into());
        let literal = routing_key.replace("{database}", "").replace("{table}", "");
        if literal.contains(['{', '}']) {
            return Err(
                "feed.routing_key: the only placeholders are {database} and {table}".into(),
            );
        }
        if self.exchange.is_empty() {
            return Err(
                "feed.exchange: name the exchange that the consumers' queues are bound to".into(),
            );
        }
        let content_type = self.content_type.unwrap_or("text/plain".into());
        let joined = |list| Vec::from(list).join(",");
        // To canal too, an empty filter is none.
        let include = self.filter.map(joined).filter(|it| !it.trim().is_empty());
        Ok(Settings {
            rabbitmq: rabbitmq
                .ok_or("feed: it publishes to RabbitMQ; add [rabbitmq] with a url")?,
            exchange: short("exchange", self.exchange)?,
            routing_key: short("routing_key", routing_key)?,
            content_type: Some(short("content_type", content_type)?).filter(|it| !it.is_empty()),
            tables: TablePattern::Filter {
                include: filter("filter", include, r".*\..*")?,
                exclude: filter("exclude", self.exclude.map(joined), r"mysql\..*")?,
            },
            ddl: self.ddl.unwrap_or(true),
            resume: self.resume.map(|code| code.trim().to_lowercase()),
        })
    }
}

fn short(setting: &str, text: String) -> Result<String, String> {
    match text.len() <= LONGEST {
        true => Ok(text),
        false => Err(format!("feed.{setting}: use at most {LONGEST} bytes")),
    }
}

fn filter(setting: &str, text: Option<String>, default: &str) -> Result<Filter, String> {
    let parsed = text.as_deref().unwrap_or(default).parse();
    parsed.map_err(|why| format!("feed.{setting}: {why}"))
}
