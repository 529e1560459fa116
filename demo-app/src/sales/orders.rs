//! Orders in the database.

use cache_runtime::stock::{Decision, Reservation};
use serde::Serialize;
use sqlx::SqliteConnection;

use super::ledger::{self, SaleRow};
use crate::{catalogue::ProductId, database::Database, error::Result};

const RESTARTED: &str = "the sale was restarted; please try again";
const REPEATED: &str = "this request has its order already";

#[derive(Serialize)]
pub struct Order {
    number: String,
    buyer: String,
}

#[derive(Clone)]
pub struct Orders(pub Database);

impl Orders {
    /// Writes the order and takes its unit in one transaction, once for each reservation.
    pub async fn write(
        &self,
        product: ProductId,
        reservation: &Reservation,
        number: &str,
    ) -> Result<Decision> {
        let mut tx = self.0.write().await?;
        match generation_ordered_in(&mut tx, reservation).await? {
            Some(same) if same == reservation.generation() => return Ok(Decision::Confirm),
            // The buyer asked again after Redis had lost the first answer, and holds a second unit.
            Some(_) => return Ok(Decision::Reject(REPEATED.into())),
            None => {}
        }

        let sale = ledger::select_sale(&mut *tx, product).await?;
        if reservation.generation() != sale.generation {
            return Ok(Decision::Reject(RESTARTED.into()));
        }

        let bought = bought_by(&mut tx, &sale, reservation.buyer()).await?;
        if sale.remaining == 0 || bought >= sale.terms.per_buyer {
            // Redis would have refused this too, had it not lost writes.
            tracing::warn!(%product, "Redis has lost part of a sale, which will be rebuilt");
            ledger::raise_generation(&mut tx, product, sale.generation).await?;
            tx.commit().await?;
            return Ok(Decision::Reject(RESTARTED.into()));
        }

        sqlx::query(
            "INSERT INTO orders (product_id, round, generation, buyer, reservation_id, number)
             SELECT product_id, round, generation, $2, $3, $4 FROM sales WHERE product_id = $1;
             UPDATE sales SET remaining = remaining - 1 WHERE product_id = $1",
        )
        .bind(product.0)
        .bind(reservation.buyer())
        .bind(reservation.id())
        .bind(number)
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        metrics::counter!("shop_orders_total").increment(1);
        Ok(Decision::Confirm)
    }

    pub async fn number(&self, product: ProductId, reservation: &str) -> Result<Option<String>> {
        let sql = "SELECT number FROM orders WHERE (product_id, reservation_id) = ($1, $2)";
        let query = sqlx::query_scalar(sql).bind(product.0).bind(reservation);
        Ok(query.fetch_optional(self.0.read()).await?)
    }

    pub async fn count(&self, sale: &SaleRow) -> Result<u64> {
        let count =
            sqlx::query_scalar("SELECT count(*) FROM orders WHERE (product_id, round) = ($1, $2)")
                .bind(sale.product.0)
                .bind(sale.round)
                .fetch_one(self.0.read())
                .await?;
        Ok(count)
    }

    /// Of the product's current sale, newest first.
    pub async fn latest(&self, product: ProductId) -> Result<Vec<Order>> {
        let rows = sqlx::query_as(
            "SELECT number, buyer FROM orders JOIN sales USING (product_id, round)
             WHERE product_id = $1 ORDER BY id DESC LIMIT 5",
        )
        .bind(product.0)
        .fetch_all(self.0.read())
        .await?;
        let order = |(number, buyer)| Order { number, buyer };
        Ok(rows.into_iter().map(order).collect())
    }
}

async fn generation_ordered_in(
    tx: &mut SqliteConnection,
    reservation: &Reservation,
) -> sqlx::Result<Option<u64>> {
    sqlx::query_scalar("SELECT generation FROM orders WHERE reservation_id = $1")
        .bind(reservation.id())
        .fetch_optional(tx)
        .await
}

async fn bought_by(tx: &mut SqliteConnection, sale: &SaleRow, buyer: &str) -> sqlx::Result<u32> {
    let sql = "SELECT count(*) FROM orders WHERE (product_id, round, buyer) = ($1, $2, $3)";
    sqlx::query_scalar(sql)
        .bind(sale.product.0)
        .bind(sale.round)
        .bind(buyer)
        .fetch_one(tx)
        .await
}
