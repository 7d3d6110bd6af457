//! Serves HTTP connections within a bound and deadlines, so that no client can use up the
//! descriptors or the memory that the daemon's own work needs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::Health;

const MOST_CONNECTIONS: usize = 128;
/// An answer stays in memory until its client has taken it, so fewer of them may be large.
const MOST_LARGE_ANSWERS: usize = 8;
const LARGE: u64 = 64 << 10;
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Open connections, oldest first. Past the bound the oldest is closed and the newest let in,
/// or idle clients would keep a probe out.
#[derive(Clone)]
struct Bounded {
    most: usize,
    open: Arc<Mutex<VecDeque<CancellationToken>>>,
}

impl Bounded {
    fn new(most: usize) -> Self {
        Self {
            most,
            open: Arc::default(),
        }
    }

    fn admit(&self, connection: CancellationToken) {
        let mut open = self.open.lock();
        open.retain(|connection| !connection.is_cancelled());
        open.push_back(connection);
        if open.len() > self.most
            && let Some(oldest) = open.pop_front()
        {
            oldest.cancel();
        }
    }
}

pub(super) async fn accept(listener: TcpListener, routes: Router, health: Health) {
    let all = Bounded::new(MOST_CONNECTIONS);
    let large = Bounded::new(MOST_LARGE_ANSWERS);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                health.clear("http");
                let close = CancellationToken::new();
                all.admit(close.clone());
                tokio::spawn(answer(stream, routes.clone(), large.clone(), close));
                // In a flood, each connection gets its turn before it can be the oldest.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                health.warning("http", format!("cannot accept a connection: {error}"));
                sleep(AFTER_FAILURE).await;
            }
        }
    }
}

/// Answers one request. `close` ends the connection, and is cancelled when that has ended.
async fn answer(stream: TcpStream, routes: Router, large: Bounded, close: CancellationToken) {
    let _closed = close.drop_guard_ref();
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|request| async {
        routes.call(request).await.inspect(|response| {
            if response.size_hint().lower() > LARGE {
                large.admit(close.clone());
            }
        })
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(LARGE as usize)
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_DEADLINE)
        .serve_connection(TokioIo::new(stream), service);
    let connection = timeout(CONNECTION_DEADLINE, connection);
    match close.run_until_cancelled(connection).await {
        Some(Ok(Ok(()))) => {}
        Some(Ok(Err(error))) => debug!("http: {error}"),
        Some(Err(_)) => debug!("http: closed a connection whose client did not take its answer"),
        None => debug!("http: closed the oldest connection to make room"),
    }
}
