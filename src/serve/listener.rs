//! A server with a port of its own, and how it stops.

use super::config::{Access, Config};
use super::connections::Connections;
use super::guard::Guard;
use super::models::Ownership;
use super::router;
use super::server::Server;
use crate::{Error, Result, Runtime, Setting};

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

/// How long replies in progress get to finish, once the server is asked to stop.
const DRAIN: Duration = Duration::from_secs(120);
/// How long clients then get to read them.
const LAST_READ: Duration = Duration::from_secs(3);

/// A port to serve on. It can be taken before a model is loaded, so that a wrong one is found at once.
pub struct Listener {
    socket: TcpListener,
    host: String,
    address: SocketAddr,
}

impl Listener {
    /// Takes a port, or with 0 any free one. An address that other machines could reach is refused unless `access`
    /// has a key.
    pub fn bind(host: &str, port: u16, access: &Access) -> Result<Self> {
        let bare_host = host.trim_matches(['[', ']']);
        let Some(address) = (bare_host, port).to_socket_addrs().ok().and_then(|mut all| all.next()) else {
            return Err(error!(Setting, "`{bare_host}` isn't an address")
                .with_hint("give one such as 127.0.0.1")
                .about(Setting::Address));
        };
        check_key(host, address, Some(access))?;
        let failed = |cause| cannot_listen(address, cause);
        let socket = TcpListener::bind(address).map_err(failed)?;
        socket.set_nonblocking(true).map_err(failed)?;
        Ok(Self { host: host.into(), address: socket.local_addr().map_err(failed)?, socket })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves, on tokio, until `stop_requested` first returns. Then it takes no more requests, and gives the replies in
    /// progress two minutes, or until `stop_requested` returns again.
    pub async fn serve(self, runtime: &Runtime, config: Config, stop_requested: impl AsyncFnMut()) -> Result<()> {
        self.run(runtime.clone(), Ownership::Shared, config, stop_requested).await
    }

    /// The same for a runtime that nothing else has, which then makes way like any [other model](Config::models).
    pub async fn serve_owned(self, runtime: Runtime, config: Config, stop_requested: impl AsyncFnMut()) -> Result<()> {
        self.run(runtime, Ownership::Sole, config, stop_requested).await
    }

    async fn run(
        self,
        runtime: Runtime,
        ownership: Ownership,
        config: Config,
        mut stop_requested: impl AsyncFnMut(),
    ) -> Result<()> {
        let Self { socket, host, address } = self;
        check_key(&host, address, config.access.as_ref())?;
        let guard = config.access.as_ref().map(|access| Guard::new(access).listening_on(&host, address.ip()));
        let server = Arc::new(Server::new(runtime, ownership, config)?);
        let socket = tokio::net::TcpListener::from_std(socket).map_err(|cause| cannot_listen(address, cause))?;
        let mut connections = Connections::new(router::application(server.clone(), guard), &server.config);
        tokio::select! {
            never = connections.accept_from(socket) => match never {},
            () = stop_requested() => {}
        }
        tokio::select! {
            () = connections.close() => {}
            _ = tokio::time::timeout(DRAIN, drain(&server)) => {}
            () = stop_requested() => {}
        }
        Ok(())
    }
}

/// This waits for replies, not for connections: one that never finishes its request has no reply to wait for.
async fn drain(server: &Server) {
    let _closed = server.queue.close().await;
    tokio::time::sleep(LAST_READ).await;
}

fn check_key(host: &str, address: SocketAddr, access: Option<&Access>) -> Result<()> {
    ensure!(
        access.and_then(Access::key).is_some() || address.ip().is_loopback(),
        error!(Setting, "other machines could reach {host}, so it needs a key")
            .with_hint(phrase!["give ", Setting::ApiKey])
            .about(Setting::ApiKey)
    );
    Ok(())
}

fn cannot_listen(address: SocketAddr, cause: io::Error) -> Error {
    error!(Io, "can't listen on {address} ({cause})")
        .with_hint(phrase!["choose another ", Setting::Port])
        .about(Setting::Port)
}
