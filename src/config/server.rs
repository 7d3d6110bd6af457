//! The sections that say where the servers are. No message here repeats a URL.

use std::path::{Path, PathBuf};

use jiff::tz::{Offset, TimeZone};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::values::{OneOrMany, Span, list};
use crate::cache::{self, Topology};
use crate::endpoint::{Endpoint, Password, Tls};
use crate::source;

const MYSQL: (&str, &str, [u16; 2]) = ("mysql", "mysql", [3306; 2]);
/// The heartbeat and checksum tables of RDS, Alibaba Cloud and Percona's tools.
const IGNORED_STATEMENTS: [&str; 4] = [
    "mysql.rds_*",
    "mysql.ha_health_check",
    "percona.heartbeat",
    "percona.checksums",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MySql {
    /// `mysql://user:password@host:port`
    url: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    tls: Option<WrittenTls>,
    /// URLs of the replicas that applications read from.
    replicas: Option<OneOrMany>,
    /// Added to each delay, for readers that cannot be asked.
    replica_lag: Option<Span>,
    /// For TIMESTAMP columns. Default: "UTC".
    time_zone: Option<String>,
    /// Default: a random one.
    server_id: Option<std::num::NonZeroU32>,
    /// Tables whose statement-format writes change no other table.
    ignore_statements_on: Option<OneOrMany>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redis {
    /// `redis://user:password@host:port/database`
    url: Option<String>,
    /// URLs of some of a cluster's nodes, in place of `url`.
    cluster: Option<OneOrMany>,
    sentinel: Option<Sentinel>,
    user: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
    tls: Option<WrittenTls>,
    /// Of the daemon's own keys. Default: "cachetail:".
    state_prefix: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sentinel {
    urls: OneOrMany,
    service: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RabbitMq {
    /// `amqp://user:password@host:port/vhost`
    url: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    tls: Option<WrittenTls>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table, such as { ca_file = \"ca.pem\" }, or {} for a public CA"
)]
struct WrittenTls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    verify: Option<bool>,
}

/// What a section says about logging in, for each of its URLs.
struct Login {
    section: &'static str,
    /// The URL's scheme. With an `s` after it, it asks for TLS.
    scheme: &'static str,
    /// Without TLS and with it.
    ports: [u16; 2],
    password: Password,
    tls: Option<Tls>,
}

impl Login {
    fn new(
        (section, scheme, ports): (&'static str, &'static str, [u16; 2]),
        password: (Option<String>, Option<PathBuf>),
        tls: Option<WrittenTls>,
        folder: &Path,
    ) -> Result<Self, String> {
        let password = match password {
            (Some(_), Some(_)) => {
                return Err(format!(
                    "{section}: set password or password_file, not both"
                ));
            }
            (Some(password), None) => Password::Given(password),
            (None, Some(file)) => Password::File(folder.join(file)),
            (None, None) => Password::None,
        };
        let tls = tls.map(|tls| tls.resolve(section, folder)).transpose()?;
        Ok(Self {
            section,
            scheme,
            ports,
            password,
            tls,
        })
    }

    fn endpoint(&self, setting: &str, url: &str) -> Result<Endpoint, String> {
        let Self {
            section, scheme, ..
        } = self;
        let wrong = |why: &str| format!("{section}.{setting}: {why}");
        let form = || {
            wrong(&format!(
                "write it as {scheme}://user:password@host:port; a password with / ? # or % in it \
                 is percent-encoded there, or goes in password or password_file"
            ))
        };
        let url = Url::parse(url.trim()).map_err(|_| form())?;
        let secure = url
            .scheme()
            .strip_prefix(scheme)
            .filter(|s| ["", "s"].contains(s));
        let secure = secure.ok_or_else(form)? == "s";
        if url[url::Position::BeforePath..].contains('@') {
            return Err(form());
        }
        if url.query().or(url.fragment()).is_some() {
            return Err(wrong(&format!(
                "takes nothing after ? or #; TLS is set with {section}.tls"
            )));
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let tls = self.tls.clone().or(secure.then(Tls::default));
        Ok(Endpoint {
            host: url
                .host_str()
                .ok_or_else(form)?
                .trim_matches(['[', ']'])
                .to_owned(),
            port: url.port().unwrap_or(self.ports[usize::from(tls.is_some())]),
            user: Some(decode(url.username())).filter(|user| !user.is_empty()),
            password: url
                .password()
                .map_or(self.password.clone(), |p| Password::Given(decode(p))),
            path: decode(url.path().strip_prefix('/').unwrap_or_default()),
            tls,
        })
    }

    fn endpoints(&self, setting: &str, urls: Vec<String>) -> Result<Vec<Endpoint>, String> {
        // An environment variable can hold a list only as one text.
        let urls = urls.iter().flat_map(|urls| urls.split_whitespace());
        urls.map(|url| self.endpoint(setting, url.trim_end_matches(',')))
            .collect()
    }
}

impl WrittenTls {
    fn resolve(self, section: &str, folder: &Path) -> Result<Tls, String> {
        let verify = self.verify.unwrap_or(true);
        if !verify && section != "mysql" {
            return Err(format!(
                "{section}.tls.verify: only MySQL's can be off; give the CA in ca_file"
            ));
        }
        if self.cert_file.is_some() != self.key_file.is_some() {
            return Err(format!(
                "{section}.tls: cert_file and key_file go together; set both"
            ));
        }
        let beside = |file: Option<PathBuf>| file.map(|file| folder.join(file));
        Ok(Tls {
            ca_file: beside(self.ca_file),
            identity: beside(self.cert_file).zip(beside(self.key_file)),
            verify,
        })
    }
}

impl MySql {
    pub fn resolve(
        self,
        folder: &Path,
        queries: source::Limits,
    ) -> Result<source::Settings, String> {
        let password = (self.password, self.password_file);
        let login = Login::new(MYSQL, password, self.tls, folder)?;
        let endpoint = login.endpoint("url", &self.url)?;
        let mut replicas = login.endpoints("replicas", list(self.replicas))?;
        for replica in replicas.iter_mut().filter(|replica| replica.user.is_none()) {
            (replica.user, replica.password) = (endpoint.user.clone(), endpoint.password.clone());
        }
        let ignored = self
            .ignore_statements_on
            .map_or(IGNORED_STATEMENTS.map(String::from).into(), Vec::from);
        let ignored = ignored
            .iter()
            .map(|table| table.parse())
            .collect::<Result<_, _>>();
        Ok(source::Settings {
            endpoint,
            replicas,
            replica_lag: self.replica_lag.map(|span| span.0).unwrap_or_default(),
            time_zone: time_zone(self.time_zone.as_deref().unwrap_or("UTC").trim())?,
            server_id: self.server_id.map(u32::from),
            queries,
            ignore_statements_on: ignored
                .map_err(|why| format!("mysql.ignore_statements_on: {why}"))?,
        })
    }
}

/// A source that is named by its URL alone.
pub fn mysql_endpoint(url: String) -> Result<Endpoint, String> {
    Login::new(MYSQL, (None, None), None, Path::new(""))?.endpoint("url", &url)
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    let parser = jiff::fmt::temporal::DateTimeParser::new();
    match name.eq_ignore_ascii_case("UTC") {
        true => Ok(TimeZone::fixed(Offset::UTC)),
        false => parser.parse_time_zone(name).map_err(|_| {
            format!("mysql.time_zone: {name:?} is unknown; write \"UTC\", \"+08:00\" or \"Asia/Shanghai\"")
        }),
    }
}

impl Redis {
    pub fn resolve(self, folder: &Path, sweep_rate: u32) -> Result<cache::Settings, String> {
        let password = (self.password, self.password_file);
        let mut login = Login::new(("redis", "redis", [6379; 2]), password, self.tls, folder)?;
        let with_user = |mut node: Endpoint| {
            node.user = node.user.or(self.user.clone());
            node
        };
        let (topology, primary) = match (self.url, self.cluster, self.sentinel) {
            (Some(url), None, None) => (Topology::Single, Some(login.endpoint("url", &url)?)),
            (None, Some(urls), None) => {
                let seeds = login.endpoints("cluster", urls.into())?;
                let seeds: Vec<_> = seeds.into_iter().map(with_user).collect();
                let first = seeds.first().cloned();
                (Topology::Cluster { seeds }, first)
            }
            (None, None, Some(Sentinel { urls, service })) => {
                // The section's password is the primary's. A sentinel's own is in its URL.
                let password = std::mem::replace(&mut login.password, Password::None);
                login.ports = [26379; 2];
                let sentinels = login.endpoints("sentinel.urls", urls.into())?;
                let mut primary = sentinels.first().cloned();
                if let Some(primary) = primary.as_mut().filter(|_| password != Password::None) {
                    (primary.user, primary.password) = (None, password);
                }
                (Topology::Sentinel { sentinels, service }, primary)
            }
            _ => return Err("redis: set exactly one of url, cluster and sentinel".into()),
        };
        let primary = with_user(primary.ok_or("redis: the list of URLs is empty")?);
        let db = match primary.path.trim_end_matches('/') {
            "" => 0,
            number => number.parse().or(Err(
                "redis: a URL's path is the database's number, such as /0",
            ))?,
        };
        let state_prefix = self.state_prefix.unwrap_or("cachetail:".into());
        if state_prefix.is_empty() || state_prefix.contains(['{', '}']) {
            return Err(
                "redis.state_prefix: give some text without braces, such as \"cachetail:\"".into(),
            );
        }
        Ok(cache::Settings {
            topology,
            primary,
            db,
            state_prefix,
            sweep_rate,
        })
    }
}

impl RabbitMq {
    pub fn resolve(self, folder: &Path) -> Result<Endpoint, String> {
        let password = (self.password, self.password_file);
        Login::new(
            ("rabbitmq", "amqp", [5672, 5671]),
            password,
            self.tls,
            folder,
        )?
        .endpoint("url", &self.url)
    }
}
