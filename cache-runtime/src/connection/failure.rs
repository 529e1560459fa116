//! From redis-rs's failures to ours.

use std::time::Duration;

use redis::{FromRedisValue, RedisError, Value};

use super::Address;
use crate::{Error, ErrorKind};

/// Reads a reply as a `T`.
pub(crate) fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Error> {
    // The parser's own message quotes the reply, which may be someone's data.
    T::from_redis_value(reply).map_err(|_| {
        let expected = std::any::type_name::<T>();
        let message = format!("Redis gave a reply that doesn't read as {expected}");
        Error::new(ErrorKind::UnexpectedReply, message)
    })
}

/// The reply, unless it is an error.
pub(super) fn accepted(reply: Value) -> Result<Value, Error> {
    let Value::ServerError(error) = reply else {
        return Ok(reply);
    };
    let details = without_arguments(error.details().unwrap_or_default());
    let message = format!("Redis refused the command: {} {details}", error.code());
    Err(Error::new(ErrorKind::Refused, message))
}

/// Redis quotes the arguments of a command that it doesn't know, and they may be a password or a value.
fn without_arguments(message: &str) -> &str {
    message.split(", with args").next().unwrap_or_default()
}

pub(crate) fn missing_reply() -> Error {
    let message = "Redis gave fewer replies than were asked for";
    Error::new(ErrorKind::UnexpectedReply, message)
}

pub(super) fn connecting(address: &Address, error: &RedisError) -> Error {
    if error.kind() == redis::ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("WRONGPASS" | "NOAUTH"))
    {
        let cause = match address.info().redis_settings().password() {
            Some(_) => "wrong user name or password",
            None => "it wants a password, and the URL has none",
        };
        let message = format!("authentication with Redis at {address} failed: {cause}");
        return Error::new(ErrorKind::Authentication, message);
    }
    let kind = match error.code() {
        Some("ERR" | "NOPERM" | "NOPROTO") => ErrorKind::Refused,
        _ => ErrorKind::Unavailable,
    };
    let cause = error.to_string();
    let cause = without_arguments(&cause);
    Error::new(
        kind,
        format!("can't connect to Redis at {address}: {cause}"),
    )
}

pub(super) fn closed(address: &Address) -> Error {
    let message = format!("the connection to Redis at {address} was closed");
    Error::new(ErrorKind::Unavailable, message)
}

pub(super) fn silent(address: &Address, timeout: Duration) -> Error {
    let message = format!("Redis at {address} didn't answer within {timeout:?}");
    Error::new(ErrorKind::Unavailable, message)
}

pub(super) fn backlogged(timeout: Duration) -> Error {
    let message = format!("the command waited more than {timeout:?} for its turn at Redis");
    Error::new(ErrorKind::Unavailable, message)
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::System, "the Redis connection's thread stopped")
}
