//! One connection to RabbitMQ, made when it is needed and again when it is lost. The retry ladder
//! and the feed each have their own.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties,
    DefaultConnectionBuilder,
};
use parking_lot::Mutex;

use crate::deadline::in_time;
use crate::endpoint::Endpoint;

/// A connection that is silent for twice this time is given up.
const HEARTBEAT_SECONDS: u16 = 5;
const BLOCKED: &str = "blocked by a memory or disk alarm";

/// Has a message that reaches no queue sent back.
pub const MANDATORY: BasicPublishOptions = BasicPublishOptions {
    mandatory: true,
    immediate: false,
};

/// What has to be on the broker before a connection is of use.
pub trait Topology {
    fn prepare(&self, channel: &Channel) -> impl Future<Output = Result<()>> + Send;
}

/// What became of a message, from the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Durable,
    Rejected,
    Unroutable,
}

impl From<Confirmation> for Fate {
    fn from(confirmation: Confirmation) -> Self {
        match confirmation {
            Confirmation::Ack(None) => Self::Durable,
            Confirmation::Ack(Some(_returned)) => Self::Unroutable,
            Confirmation::Nack(_) | Confirmation::NotRequested => Self::Rejected,
        }
    }
}

/// The properties of a message that outlasts a restart of the broker.
pub fn persistent() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2)
}

pub struct Link<T> {
    pub topology: Arc<T>,
    endpoint: Endpoint,
    purpose: &'static str,
    connection: Mutex<Option<Arc<Connection>>>,
    connecting: tokio::sync::Mutex<()>,
    idle: Mutex<Vec<Channel>>,
}

impl<T: Topology> Link<T> {
    pub fn new(endpoint: &Endpoint, topology: Arc<T>, purpose: &'static str) -> Self {
        Self {
            topology,
            endpoint: endpoint.clone(),
            purpose,
            connection: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
            idle: Mutex::default(),
        }
    }

    /// Gives a request a deadline, and its error the broker's address.
    pub async fn ask<A>(&self, request: impl Future<Output = Result<A>>) -> Result<A> {
        in_time(request).await.map_err(|error| self.explain(error))
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let why = match error.downcast_ref::<lapin::Error>() {
            _ if self.blocked() => BLOCKED.to_owned(),
            // It prints its own cause, which the whole chain would repeat.
            Some(error) => error.to_string(),
            None => format!("{error:#}"),
        };
        anyhow!("RabbitMQ at {}: {why}", self.endpoint)
    }

    /// A channel in confirm mode that nobody else is using.
    pub async fn channel(&self) -> Result<Channel> {
        // A blocked connection is kept. lapin writes nothing to it, not even a close, so each
        // one that was replaced would hold a thread and a socket until the alarm ended.
        ensure!(!self.blocked(), BLOCKED);
        if let Some(channel) = self.idle_channel() {
            return Ok(channel);
        }
        let channel = self.connection().await?.create_channel().await?;
        channel
            .confirm_select(ConfirmSelectOptions::default())
            .await?;
        Ok(channel)
    }

    /// Takes back a channel on which nothing is outstanding. Any other is dropped, and so closed.
    pub fn reuse(&self, channel: Channel) {
        self.idle.lock().push(channel);
    }

    fn idle_channel(&self) -> Option<Channel> {
        let mut idle = self.idle.lock();
        idle.retain(|channel| channel.status().connected());
        idle.pop()
    }

    fn current(&self) -> Option<Arc<Connection>> {
        let connection = self.connection.lock().clone();
        connection.filter(|connection| connection.status().connected())
    }

    fn blocked(&self) -> bool {
        self.current().is_some_and(|it| it.status().blocked())
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let _alone = self.connecting.lock().await;
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        let connection = Arc::new(connect(&self.endpoint, self.purpose).await?);
        let channel = connection.create_channel().await?;
        self.topology.prepare(&channel).await?;
        *self.connection.lock() = Some(connection.clone());
        Ok(connection)
    }
}

async fn connect(endpoint: &Endpoint, purpose: &str) -> Result<Connection> {
    // What the endpoint leaves out stays as AMQP has it: guest, guest and the virtual host "/".
    let mut uri = AMQPUri::default();
    uri.authority.host = endpoint.host.clone();
    uri.authority.port = endpoint.port;
    uri.query.heartbeat = Some(HEARTBEAT_SECONDS);
    if let Some(user) = &endpoint.user {
        uri.authority.userinfo.username = user.clone();
    }
    if let Some(password) = endpoint.password.reveal()? {
        uri.authority.userinfo.password = password;
    }
    if !endpoint.path.is_empty() {
        uri.vhost = endpoint.path.clone();
    }
    let mut certificates = OwnedTLSConfig::default();
    if let Some(tls) = &endpoint.tls {
        uri.scheme = AMQPScheme::AMQPS;
        certificates.cert_chain = tls.ca()?;
        certificates.identity = tls.identity()?.map(|(pem, key)| OwnedIdentity::PKCS8 {
            pem: pem.into(),
            key: key.into(),
        });
    }
    let name = format!("cachetail {purpose}");
    let builder = DefaultConnectionBuilder::new()?
        .with_uri(uri)
        .with_tls_config(certificates)
        .with_properties(ConnectionProperties::default().with_connection_name(name.into()));
    Ok(builder.connect().await?)
}
