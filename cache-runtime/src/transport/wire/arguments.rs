//! How Rust values become the words of a command.

/// A value that adds words to a command.
///
/// Text, bytes and a number are one word each, and a `bool` is `1` or `0`. A tuple or a list adds the words of
/// each item, and `None` adds none.
pub(crate) trait Arguments {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8]));
}

impl Arguments for [u8] {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        add(self);
    }
}

impl Arguments for str {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        add(self.as_bytes());
    }
}

impl Arguments for String {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        add(self.as_bytes());
    }
}

impl Arguments for bool {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        add(if *self { b"1" } else { b"0" });
    }
}

impl<T: Arguments + ?Sized> Arguments for &T {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        T::for_each_word(self, add);
    }
}

impl<T: Arguments> Arguments for Option<T> {
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        if let Some(value) = self {
            value.for_each_word(add);
        }
    }
}

impl<T> Arguments for Vec<T>
where
    [T]: Arguments,
{
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        self[..].for_each_word(add);
    }
}

impl<T, const N: usize> Arguments for [T; N]
where
    [T]: Arguments,
{
    fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
        self[..].for_each_word(add);
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Arguments for $number {
            fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
                add(itoa::Buffer::new().format(*self).as_bytes());
            }
        }
    )+};
}
numbers!(u8, u16, u32, u64, u128, usize, i32, i64);

/// The item types are named, because a list of `u8` is one word and not many.
macro_rules! lists {
    ($($item:ty),+) => {$(
        impl Arguments for [$item] {
            fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
                for item in self {
                    item.for_each_word(add);
                }
            }
        }
    )+};
}
lists!(&str, String, u128);

macro_rules! tuples {
    ($(($($item:ident $place:tt),+))+) => {$(
        impl<$($item: Arguments),+> Arguments for ($($item,)+) {
            fn for_each_word(&self, add: &mut impl FnMut(&[u8])) {
                $(self.$place.for_each_word(add);)+
            }
        }
    )+};
}
tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

#[cfg(test)]
mod tests {
    use redis::ToRedisArgs;

    use super::Arguments;

    #[track_caller]
    fn assert_same_words(value: &(impl Arguments + ToRedisArgs)) {
        let mut words = Vec::new();
        value.for_each_word(&mut |word| words.push(word.to_vec()));
        assert_eq!(words, value.to_redis_args());
    }

    #[test]
    fn the_words_are_those_that_redis_rs_sends() {
        assert_same_words(&(7_u8, u16::MAX, 0_u32, u64::MAX, u128::MAX, usize::MAX));
        assert_same_words(&(-1, i64::MIN, true, false));
        assert_same_words(&("", "é \r\n", String::from("a b")));
        assert_same_words(&(&b""[..], b"\0\xff", vec![1_u8, 2], Vec::<u8>::new()));
        assert_same_words(&(
            &["a", "b"],
            vec![String::new()],
            Vec::<String>::new(),
            &[1_u128, 2],
        ));
        assert_same_words(&(None::<u64>, Some(("a", Some(1), None::<&str>)), "z"));
    }
}
