//! Telling whether an argument is a database transaction.

use std::any::type_name;

/// By their paths, so that no feature is needed, and a type parameter is seen through.
const TRANSACTIONS: [&str; 5] = [
    "sqlx_core::transaction::Transaction<",
    "tokio_postgres::transaction::Transaction<",
    "deadpool_postgres::Transaction<",
    "sea_orm::database::transaction::DatabaseTransaction",
    "sea_orm::database::executor::DatabaseExecutor<",
];

/// A connection that may be in a transaction, under a type parameter or in a wrapper that hides that.
#[cfg(feature = "sqlx")]
const CONNECTIONS: [&str; 5] = [
    "::PgConnection",
    "::MySqlConnection",
    "::SqliteConnection",
    "::AnyConnection",
    "sqlx_core::pool::connection::PoolConnection<",
];

/// `(&&Argument(&value)).is_in_transaction()`, with the traits of [`arguments`] in scope.
pub struct Argument<'a, T>(pub &'a T);

#[inline]
fn names_a_transaction(name: &str) -> bool {
    #[cfg(feature = "sqlx")]
    if name.contains("sqlx_") && CONNECTIONS.iter().any(|path| mentions(name, path)) {
        return true;
    }
    name.contains("::")
        && (name.contains("Transaction") || name.contains("DatabaseExecutor"))
        && TRANSACTIONS.iter().any(|path| mentions(name, path))
}

/// Whether the path stands in the name as a whole.
fn mentions(name: &str, path: &str) -> bool {
    let is_in_a_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    name.match_indices(path).any(|(start, _)| {
        let (before, after) = (&name[..start], &name[start + path.len()..]);
        (path.starts_with(':') || !before.ends_with(is_in_a_path))
            && (path.ends_with('<') || !after.starts_with(is_in_a_path))
    })
}

pub mod arguments {
    use super::{Argument, names_a_transaction, type_name};

    pub trait AnyArgument {
        fn is_in_transaction(&self) -> bool;
    }

    impl<T> AnyArgument for Argument<'_, T> {
        #[inline]
        fn is_in_transaction(&self) -> bool {
            names_a_transaction(type_name::<T>())
        }
    }

    #[cfg(feature = "sqlx")]
    pub trait SqlxConnection {
        fn is_in_transaction(&self) -> bool;
    }

    #[cfg(feature = "sqlx")]
    impl<C: sqlx_core::connection::Connection> SqlxConnection for &Argument<'_, &mut C> {
        fn is_in_transaction(&self) -> bool {
            C::is_in_transaction(self.0)
        }
    }

    #[cfg(feature = "sqlx")]
    pub trait PooledConnection {
        fn is_in_transaction(&self) -> bool;
    }

    #[cfg(feature = "sqlx")]
    impl<D: sqlx_core::database::Database> PooledConnection
        for &Argument<'_, &mut sqlx_core::pool::PoolConnection<D>>
    {
        fn is_in_transaction(&self) -> bool {
            <D::Connection as sqlx_core::connection::Connection>::is_in_transaction(self.0)
        }
    }
}

/// What `rollback` gives for a type that has no such method of its own. A transaction's method comes first.
pub struct NoTransaction;

pub trait NoRollback: Sized {
    fn rollback(self) -> NoTransaction {
        NoTransaction
    }
}

impl<T> NoRollback for T {}

#[diagnostic::on_unimplemented(
    message = "this function borrows a transaction, so its caller commits after the cache has been changed",
    label = "a reader could cache the old row again before the commit",
    note = "evict after the commit: put the attribute on the function that commits, or collect the evictions in `cache.eviction_guard()` and call `finish` after the commit"
)]
pub trait CommitsItself {}

#[diagnostic::do_not_recommend]
impl CommitsItself for NoTransaction {}

pub const fn commits_itself<T, R: CommitsItself>(_: fn(T) -> R) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_libraries_own_types_are_transactions() {
        for name in [
            "&mut sqlx_core::transaction::Transaction<'_, sqlx_postgres::database::Postgres>",
            "core::option::Option<&tokio_postgres::transaction::Transaction<'_>>",
            "&sea_orm::database::transaction::DatabaseTransaction",
        ] {
            assert!(names_a_transaction(name), "{name}");
        }
        for name in [
            "&bank::Transaction",
            "&bank::transaction::Transaction<'_>",
            "&my_sqlx_core::transaction::Transaction<u8>",
            "&sea_orm::database::transaction::DatabaseTransactionLog",
            "&sqlx_core::pool::Pool<sqlx_sqlite::database::Sqlite>",
        ] {
            assert!(!names_a_transaction(name), "{name}");
        }
    }
}
