//! Deeply nested keys and values.

use std::mem::ManuallyDrop;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Arrays in arrays. Never dropped, because dropping recurses too.
pub fn arrays(levels: usize) -> ManuallyDrop<Value> {
    ManuallyDrop::new((0..levels).fold(Value::Null, |inner, _| Value::Array(vec![inner])))
}

/// Each link is three levels to serde (the struct, `Some` and the newtype), and one to JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    next: Option<Link>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Link(Box<Chain>);

impl Chain {
    pub fn with_links(links: usize) -> Self {
        (0..links).fold(Self { next: None }, |chain, _| Self {
            next: Some(Link(Box::new(chain))),
        })
    }

    pub fn links(&self) -> usize {
        std::iter::successors(self.next.as_ref(), |link| link.0.next.as_ref()).count()
    }
}

impl Drop for Chain {
    /// Without recursion.
    fn drop(&mut self) {
        while let Some(mut link) = self.next.take() {
            self.next = link.0.next.take();
        }
    }
}
