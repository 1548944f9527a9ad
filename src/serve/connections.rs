//! A listener's connections: how many there may be, and how long each may be silent or deaf.
//!
//! At the limit, the longest idle one makes way, so those that send no whole request keep nobody out.

use super::config::Config;
use crate::platform;
use axum::Router;
use axum::body::Body;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_io_timeout::TimeoutStream;

/// How many connections there may be besides one for each place in the queue.
const SPARE_CONNECTIONS: u64 = 768;
/// The file descriptors that are left for all else.
const RESERVED_DESCRIPTORS: u64 = 48;
/// What a connection may hold in each of our buffers and in the system's for sending. It also bounds the headers.
const BUFFER_BYTES: usize = 64 << 10;
/// A connection gets this long to send a request before it may have to make way.
const GRACE: Duration = Duration::from_millis(250);
/// How soon to look again when there is no room.
const PAUSE: Duration = Duration::from_millis(20);

/// Dropping it closes them all.
pub struct Connections {
    application: TowerToHyperService<Router>,
    http: http1::Builder,
    unread_timeout: Duration,
    most: usize,
    tasks: JoinSet<()>,
    open: Vec<Open>,
    shutdown: GracefulShutdown,
}

struct Open {
    task: AbortHandle,
    idleness: Arc<Idleness>,
}

/// Since when a connection has had no whole request to answer, unless it has one.
struct Idleness(Mutex<Option<Instant>>);

/// A connection is busy from the end of a request's body to the end of its response's.
struct Ending {
    idleness: Arc<Idleness>,
    of: Side,
}

enum Side {
    Request,
    Response,
}

impl Connections {
    pub fn new(application: Router, config: &Config) -> Self {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(config.header_timeout);
        http.max_buf_size(BUFFER_BYTES).max_header_size(BUFFER_BYTES);
        let descriptors = platform::descriptor_limit();
        let allowed = descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(descriptors / 4);
        Self {
            application: TowerToHyperService::new(application),
            http,
            unread_timeout: config.unread_timeout,
            most: (u64::from(config.max_queue) + SPARE_CONNECTIONS).min(allowed) as usize,
            tasks: JoinSet::new(),
            open: Vec::new(),
            shutdown: GracefulShutdown::new(),
        }
    }

    pub async fn accept_from(&mut self, socket: TcpListener) -> Infallible {
        loop {
            match socket.accept().await {
                Ok((stream, _)) => {
                    while self.count() >= self.most {
                        self.make_way().await;
                    }
                    self.serve(stream);
                }
                // A client has given up already, or the descriptors have run out all the same.
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Closes each one after its present response, and waits for that.
    pub async fn close(self) {
        self.shutdown.shutdown().await;
    }

    fn count(&mut self) -> usize {
        while self.tasks.try_join_next().is_some() {}
        self.open.retain(|open| !open.task.is_finished());
        self.open.len()
    }

    async fn make_way(&mut self) {
        let idle = self.open.iter().filter_map(|open| Some((open.idleness.since()?, &open.task)));
        match idle.min_by_key(|&(since, _)| since).filter(|(since, _)| since.elapsed() >= GRACE) {
            Some((_, task)) => {
                task.abort();
                self.tasks.join_next().await;
            }
            None => tokio::time::sleep(PAUSE).await,
        }
    }

    fn serve(&mut self, stream: TcpStream) {
        // Without the first, tokens only arrive in bursts. Without the second, megabytes go unread before we know.
        let _ = stream.set_nodelay(true);
        let _ = socket2::SockRef::from(&stream).set_send_buffer_size(BUFFER_BYTES);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.unread_timeout));

        let idleness = Arc::new(Idleness(Mutex::new(Some(Instant::now()))));
        let (application, watched) = (self.application.clone(), idleness.clone());
        let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
            watched.set(Some(Instant::now()));
            let ending = |of| Ending { idleness: watched.clone(), of };
            let responding = application.call(request.map(|body| ending(Side::Request).attach_to(Body::new(body))));
            let ending = ending(Side::Response);
            async move { responding.await.map(|response| response.map(|body| ending.attach_to(body))) }
        });
        let connection = self.shutdown.watch(self.http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        // However a connection ends, there is nobody left to tell.
        let task = self.tasks.spawn(async { drop(connection.await) });
        self.open.push(Open { task, idleness });
    }
}

impl Idleness {
    fn since(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, since: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = since;
    }
}

impl Ending {
    /// The same body, which now owns this.
    fn attach_to(self, body: Body) -> Body {
        Body::new(body.map_err(move |cause| {
            let _owned = &self;
            cause
        }))
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.idleness.set(match self.of {
            Side::Request => None,
            Side::Response => Some(Instant::now()),
        });
    }
}
