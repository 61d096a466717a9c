//! The directory's lock, the ports, and the threads that serve them.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::thread;

use axum::Router;
use axum::serve::ListenerExt;
use reqwest::Url;
use tokio::runtime::{self, Runtime};

use super::Error;

/// Serves on a runtime of its own. Ending that runtime closes every connection, open streams
/// included, and a caller that blocks its own threads cannot stall the devnet.
pub(super) struct Server {
    runtime: Option<Runtime>,
    lock: File,
}

impl Server {
    /// Creates `dir` if need be, and holds it until dropped.
    pub fn claim(dir: &Path) -> Result<Self, Error> {
        fs::create_dir_all(dir).map_err(Error::file(dir))?;
        let path = dir.join("devnet.lock");
        let lock = File::create(&path).map_err(Error::file(&path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::AlreadyRunning(dir.into()),
            TryLockError::Error(error) => Error::file(&path)(error),
        })?;
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("devnet")
            .enable_all()
            .build()?;
        let runtime = Some(runtime);
        Ok(Self { runtime, lock })
    }

    /// Serves the router that `open` makes from the database at `db_path`. Returns its URL.
    pub fn serve<E: std::error::Error + Send + Sync + 'static>(
        &self,
        listener: TcpListener,
        db_path: &Path,
        open: fn(&Path) -> Result<Router, E>,
    ) -> Result<String, Error> {
        let _ours = self.runtime.as_ref().map(Runtime::enter);
        let router = open(db_path).map_err(Error::file(db_path))?;
        let url = format!("http://{}", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| {
            if let Err(error) = stream.set_nodelay(true) {
                tracing::debug!(%error, "cannot set TCP_NODELAY");
            }
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(url)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Tokio refuses to wait for a runtime's end from async code, so another thread does.
        let runtime = self.runtime.take();
        thread::scope(|scope| drop(scope.spawn(|| drop(runtime))));
        // Closing is not enough: a child process between fork and exec shares the lock.
        if let Err(error) = self.lock.unlock() {
            tracing::debug!(%error, "cannot unlock the devnet's directory");
        }
    }
}

/// Opens `port` on loopback. For port 0, that of the `previous` URL is tried first.
pub(super) fn listen(
    port: u16,
    previous: Option<&str>,
    flag: &'static str,
) -> Result<TcpListener, Error> {
    let preferred = match port {
        0 => previous.and_then(|url| Url::parse(url).ok()?.port()),
        _ => None,
    };
    match preferred.map(bind) {
        Some(Ok(listener)) => Ok(listener),
        _ => bind(port).map_err(|cause| Error::Port { port, flag, cause }),
    }
}

fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}
