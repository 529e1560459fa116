//! Replies, cut from the read buffer without copying.

use std::io;

use bytes::{Bytes, BytesMut};
use redis_protocol::{resp2, resp3};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::transport) enum Protocol {
    Resp2,
    Resp3,
}

/// A reply, in the same shape under either protocol.
#[derive(Debug)]
pub(crate) enum Frame {
    Nil,
    Number(i64),
    Text(Bytes),
    /// A map is a list of its keys and values in turn.
    List(Vec<Frame>),
    Refusal(Bytes),
    /// A message that answers no command.
    Push(Vec<Frame>),
}

impl Frame {
    /// Takes a whole frame off the first `filled` bytes of the buffer, if they hold one. Gives its length too.
    pub(super) fn take(
        buffer: &mut BytesMut,
        filled: usize,
        protocol: Protocol,
    ) -> io::Result<Option<(Self, usize)>> {
        // The decoder's own message may quote the bytes.
        let garbled = |_| io::Error::new(io::ErrorKind::InvalidData, "the reply isn't Redis's");
        let received = &buffer[..filled];
        Ok(match protocol {
            Protocol::Resp2 => resp2::decode::decode_range(received)
                .map_err(garbled)?
                .map(|(frame, end)| (from_resp2(frame, &buffer.split_to(end).freeze()), end)),
            Protocol::Resp3 => resp3::decode::complete::decode_range(received)
                .map_err(garbled)?
                .map(|(frame, end)| (from_resp3(frame, &buffer.split_to(end).freeze()), end)),
        })
    }

    /// The first word of a refusal, and the rest.
    pub(in crate::transport) fn refusal(&self) -> Option<(&str, &str)> {
        let Self::Refusal(text) = self else {
            return None;
        };
        let text = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Some(text.split_once(' ').unwrap_or((text, "")))
    }

    pub(crate) fn into_text(self) -> Option<Bytes> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

fn from_resp2(frame: resp2::types::RangeFrame, bytes: &Bytes) -> Frame {
    use resp2::types::RangeFrame::{Array, BulkString, Error, Integer, Null, SimpleString};
    match frame {
        SimpleString((start, end)) | BulkString((start, end)) => {
            Frame::Text(bytes.slice(start..end))
        }
        Error((start, end)) => Frame::Refusal(bytes.slice(start..end)),
        Integer(number) => Frame::Number(number),
        Array(items) => Frame::List(items.into_iter().map(|i| from_resp2(i, bytes)).collect()),
        Null => Frame::Nil,
    }
}

fn from_resp3(frame: resp3::types::RangeFrame, bytes: &Bytes) -> Frame {
    use resp3::types::RangeFrame as Range;
    let convert = |item| from_resp3(item, bytes);
    match frame {
        Range::BlobString { data, .. }
        | Range::SimpleString { data, .. }
        | Range::VerbatimString { data, .. }
        | Range::BigNumber { data, .. } => Frame::Text(bytes.slice(data.0..data.1)),
        Range::SimpleError { data, .. } | Range::BlobError { data, .. } => {
            Frame::Refusal(bytes.slice(data.0..data.1))
        }
        Range::Number { data, .. } => Frame::Number(data),
        Range::Boolean { data, .. } => Frame::Number(data.into()),
        Range::Double { data, .. } => Frame::Text(data.to_string().into()),
        Range::Array { data, .. } => Frame::List(data.into_iter().map(convert).collect()),
        Range::Set { data, .. } => Frame::List(data.into_iter().map(convert).collect()),
        Range::Map { data, .. } => Frame::List(
            data.into_iter()
                .flat_map(<[_; 2]>::from)
                .map(convert)
                .collect(),
        ),
        Range::Push { data, .. } => Frame::Push(data.into_iter().map(convert).collect()),
        _ => Frame::Nil,
    }
}
