//! Opening a socket, and making sure that the right kind of server is behind it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ProtocolVersion, PushInfo, PushKind, RedisError, Value,
    aio::{MultiplexedConnection, SendError},
};
use tokio::sync::Notify;

use super::{
    address::{Address, Role},
    failure,
    session::IN_FLIGHT,
    tracking::Tracker,
};
use crate::{Error, ErrorKind};

/// A handshake takes several round trips, so it gets longer than a command.
pub(super) fn connect_timeout(timeout: Duration) -> Duration {
    (timeout * 2).max(Duration::from_secs(1))
}

/// Without redis-rs's timeouts: the callers keep their own.
pub(super) fn config() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None)
}

/// Connects and logs in.
pub(super) async fn dial(
    address: &Address,
    protocol: ProtocolVersion,
    config: &AsyncConnectionConfig,
) -> Result<MultiplexedConnection, Error> {
    let info = address.info.clone();
    let settings = info.redis_settings().clone().set_protocol(protocol);
    // Naming the library would need a permission of its own.
    let settings = settings.set_skip_set_lib_name();
    let failed = |error| failure::connecting(address, &error);
    let client = Client::open(info.set_redis_settings(settings)).map_err(failed)?;
    let socket = client.get_multiplexed_async_connection_with_config(config);
    socket.await.map_err(failed)
}

/// A socket for a link's traffic. RESP3 brings pushes, which tell of invalidations and of a closed
/// socket. Some proxies speak only RESP2.
pub(super) async fn open(
    address: &Address,
    tracker: &Arc<Tracker>,
    closed: &Arc<Notify>,
) -> Result<MultiplexedConnection, Error> {
    let config = config().set_pipeline_buffer_size(IN_FLIGHT);
    let (pushed, closed) = (Arc::clone(tracker), Arc::clone(closed));
    let with_pushes = config.clone().set_push_sender(move |push: PushInfo| {
        pushed.on_push(&push);
        if push.kind == PushKind::Disconnection {
            closed.notify_one();
        }
        Ok::<_, SendError>(())
    });
    match vetted(address, ProtocolVersion::RESP3, &with_pushes).await {
        Err(error) if error.kind() == ErrorKind::Refused => {
            let socket = vetted(address, ProtocolVersion::RESP2, &config).await?;
            tracker.set_refused();
            Ok(socket)
        }
        result => result,
    }
}

async fn vetted(
    address: &Address,
    protocol: ProtocolVersion,
    config: &AsyncConnectionConfig,
) -> Result<MultiplexedConnection, Error> {
    let mut socket = dial(address, protocol, config).await?;
    let failed = |error: RedisError| failure::connecting(address, &error);
    let mut probe = redis::pipe();
    // Not PING: a server whose writes are paused answers that, and would then time out every miss.
    probe.cmd("EVAL").arg("return 1").arg(0);
    // A proxy that lacks RESP3 may hang up on HELLO.
    if protocol == ProtocolVersion::RESP3 {
        probe.cmd("HELLO");
    }
    let replies = socket.send_packed_commands(&probe, 0, probe.len()).await;
    let mut replies = replies.map_err(failed)?.into_iter();
    let evaluated = replies.next().ok_or_else(failure::missing_reply)?;
    if let Some(Ok(hello)) = replies.next().map(failure::parse) {
        check_role(address, &hello)?;
    }
    evaluated.extract_error().map_err(failed)?;
    Ok(socket)
}

fn check_role(address: &Address, hello: &HashMap<String, Value>) -> Result<(), Error> {
    let says = |field, word: &str| matches!(hello.get(field), Some(Value::BulkString(said)) if said == word.as_bytes());
    match address.role {
        Role::Standalone if says("mode", "cluster") => Err(failure::wrong_scheme(
            address,
            "is a cluster node: start the URL with redis+cluster:// (rediss+cluster:// for TLS), \
             and turn on the cargo feature `cluster`",
        )),
        Role::Standalone if says("mode", "sentinel") => Err(failure::wrong_scheme(
            address,
            "is a sentinel: write the URL as redis+sentinel://host:port/service \
             (rediss+sentinel:// for TLS), and turn on the cargo feature `sentinel`",
        )),
        Role::Primary if says("role", "replica") => Err(failure::demoted(address)),
        _ => Ok(()),
    }
}
