//! How replies become Rust values.

use std::collections::HashMap;

use super::frame::Frame;

/// A type that a reply can be read as. Numbers and text read as each other, because scripts give either.
pub(crate) trait FromFrame: Sized {
    /// `None` if the reply has another shape, or is out of range.
    fn from_frame(frame: Frame) -> Option<Self>;
}

impl FromFrame for Frame {
    fn from_frame(frame: Frame) -> Option<Self> {
        Some(frame)
    }
}

impl FromFrame for () {
    fn from_frame(_: Frame) -> Option<Self> {
        Some(())
    }
}

impl FromFrame for bool {
    fn from_frame(frame: Frame) -> Option<Self> {
        match frame {
            // A script's `false`.
            Frame::Nil => Some(false),
            number => i64::from_frame(number).map(|number| number != 0),
        }
    }
}

impl FromFrame for Vec<u8> {
    fn from_frame(frame: Frame) -> Option<Self> {
        frame.into_text().map(|text| text.to_vec())
    }
}

impl FromFrame for String {
    fn from_frame(frame: Frame) -> Option<Self> {
        match frame {
            Frame::Number(number) => Some(number.to_string()),
            text => Self::from_utf8(Vec::from_frame(text)?).ok(),
        }
    }
}

impl<T: FromFrame> FromFrame for Option<T> {
    fn from_frame(frame: Frame) -> Option<Self> {
        match frame {
            Frame::Nil => Some(None),
            frame => T::from_frame(frame).map(Some),
        }
    }
}

impl<T: FromFrame> FromFrame for Vec<T> {
    fn from_frame(frame: Frame) -> Option<Self> {
        items(frame)?.into_iter().map(T::from_frame).collect()
    }
}

impl<T: FromFrame, const N: usize> FromFrame for [T; N] {
    fn from_frame(frame: Frame) -> Option<Self> {
        Vec::<T>::from_frame(frame)?.try_into().ok()
    }
}

impl<T: FromFrame> FromFrame for HashMap<String, T> {
    fn from_frame(frame: Frame) -> Option<Self> {
        let (mut items, mut map) = (items(frame)?.into_iter(), Self::new());
        while let Some(key) = items.next() {
            map.insert(String::from_frame(key)?, T::from_frame(items.next()?)?);
        }
        Some(map)
    }
}

fn items(frame: Frame) -> Option<Vec<Frame>> {
    match frame {
        Frame::List(items) => Some(items),
        Frame::Nil => Some(Vec::new()),
        _ => None,
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl FromFrame for $number {
            fn from_frame(frame: Frame) -> Option<Self> {
                match frame {
                    Frame::Number(number) => number.try_into().ok(),
                    text => str::from_utf8(&text.into_text()?).ok()?.parse().ok(),
                }
            }
        }
    )+};
}
numbers!(u16, u64, i64);

macro_rules! tuples {
    ($(($($item:ident $name:ident),+))+) => {$(
        impl<$($item: FromFrame),+> FromFrame for ($($item,)+) {
            fn from_frame(frame: Frame) -> Option<Self> {
                let [$($name),+] = items(frame)?.try_into().ok()?;
                Some(($($item::from_frame($name)?,)+))
            }
        }
    )+};
}
tuples! {
    (A a, B b)
    (A a, B b, C c)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Frame::{List, Nil, Number};

    fn text(bytes: &'static [u8]) -> Frame {
        Frame::Text(bytes.into())
    }

    #[test]
    fn numbers_and_text_read_as_each_other() {
        let reply = List(vec![text(b"18446744073709551615"), Number(-3), Nil]);
        let read = FromFrame::from_frame(reply);
        assert_eq!(read, Some((u64::MAX, "-3".to_owned(), false)));
    }

    #[test]
    fn a_reply_of_another_shape_or_range_is_not_read() {
        assert_eq!(u64::from_frame(Number(-1)), None);
        assert_eq!(u16::from_frame(text(b"65536")), None);
        assert_eq!(u64::from_frame(Nil), None);
        assert_eq!(String::from_frame(text(b"\xff")), None);
        assert_eq!(Option::<u64>::from_frame(text(b"a")), None);
        let three = || List(vec![Number(1), Number(2), Number(3)]);
        assert_eq!(<(u64, u64)>::from_frame(three()), None);
        assert_eq!(<[u64; 4]>::from_frame(three()), None);
        assert_eq!(HashMap::<String, u64>::from_frame(three()), None);
    }
}
