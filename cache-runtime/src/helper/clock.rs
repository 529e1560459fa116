//! Scripts that read Redis's clock, also where `TIME` is refused.
//!
//! There `clock.lua` needs an expiring key, and a full server refuses to create it. A script could delete
//! something first, but Redis would then accept all its other writes too, and sell stock while it is full.
//! So the script fails having changed nothing, another script creates the key, and the first is sent again.

use crate::{
    Error, ErrorKind,
    transport::{Command, Connection, FromFrame, Script},
};

/// A script of these pieces of Lua, which can call `clock(n)`.
macro_rules! script_with_clock {
    ($($source:expr),+) => {
        crate::transport::Script::new(concat!(
            include_str!("../transport/clock.lua"),
            include_str!("../helper/clock.lua"),
            $($source),+
        ))
    };
}
pub(crate) use script_with_clock;

/// `PEXPIRE` comes first: after one write, a full server lets the script finish.
static CREATE_KEY: Script =
    script_with_clock!("redis.call('PEXPIRE', KEYS[1], CLOCK_KEY_MS) clock(1)");

/// Like [`Connection::call_numbered`], for a script that may need `clock_key`.
pub(crate) async fn call_with_clock<T: FromFrame>(
    connection: &Connection,
    clock_key: &[u8],
    copy: impl Fn(u8) -> Command,
) -> Result<T, Error> {
    let refusal = match connection.call_numbered(&copy).await {
        Err(error) if lacks_clock_key(&error) => error,
        answered => return answered,
    };
    let again = async {
        let created = connection.call_idempotent::<()>(CREATE_KEY.on(&[clock_key]));
        created.await.map_err(|_| refusal)?;
        connection.call_numbered(&copy).await
    };
    Box::pin(again).await
}

/// Not after a lost reply: numbering the copies from 0 again would hide that one may still be on its way.
fn lacks_clock_key(error: &Error) -> bool {
    error.kind() == ErrorKind::Refused
        && !error.is_outcome_unknown()
        && error.to_string().contains("(for the clock key)")
}
