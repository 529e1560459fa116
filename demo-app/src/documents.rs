//! Document numbers: a counter for each process and region, and one number for each business id.

use cache_runtime::serial::Serial;
use serde::{Deserialize, Serialize};

use crate::{database::Database, error::Result, input};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Process {
    Invoice,
    Refund,
    Shipment,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Region {
    North,
    East,
    South,
    West,
}

#[derive(Serialize)]
pub struct Numbered {
    pub number: String,
    /// False if the business id had this number already.
    pub is_new: bool,
}

#[derive(Serialize)]
pub struct Document {
    number: String,
    business_id: String,
}

#[derive(Clone)]
pub struct Documents {
    database: Database,
    serial: Serial,
}

impl Documents {
    pub fn new(database: &Database, serial: Serial) -> Self {
        Self {
            database: database.clone(),
            serial,
        }
    }

    pub async fn number(
        &self,
        process: Process,
        region: Region,
        business_id: &str,
    ) -> Result<Numbered> {
        let business_id = input::text("business_id", business_id)?;
        let (process, region) = (process.code(), region.code());

        // Redis remembers an id for a day, which covers retries and races. The table does so for good.
        let stored = || {
            sqlx::query_scalar(
                "SELECT number FROM documents WHERE (process, region, business_id) = ($1, $2, $3)",
            )
            .bind(process)
            .bind(region)
            .bind(business_id)
        };
        if let Some(number) = stored().fetch_optional(self.database.read()).await? {
            return Ok(Numbered {
                number,
                is_new: false,
            });
        }
        let counter = self.serial.within(process).within(region);
        let number = counter.next_for(business_id).await?;

        let mut tx = self.database.write().await?;
        let inserted = sqlx::query(
            "INSERT INTO documents (process, region, business_id, number) VALUES ($1, $2, $3, $4)
             ON CONFLICT DO NOTHING",
        )
        .bind(process)
        .bind(region)
        .bind(business_id)
        .bind(number)
        .execute(&mut *tx)
        .await?;
        let number = stored().fetch_one(&mut *tx).await?;
        tx.commit().await?;
        Ok(Numbered {
            number,
            is_new: inserted.rows_affected() == 1,
        })
    }

    pub async fn latest(&self) -> Result<Vec<Document>> {
        let query =
            sqlx::query_as("SELECT number, business_id FROM documents ORDER BY id DESC LIMIT 10");
        let rows = query.fetch_all(self.database.read()).await?;
        let document = |(number, business_id)| Document {
            number,
            business_id,
        };
        Ok(rows.into_iter().map(document).collect())
    }
}

impl Process {
    fn code(self) -> &'static str {
        match self {
            Self::Invoice => "INV",
            Self::Refund => "REF",
            Self::Shipment => "SHP",
        }
    }
}

impl Region {
    fn code(self) -> &'static str {
        match self {
            Self::North => "NORTH",
            Self::East => "EAST",
            Self::South => "SOUTH",
            Self::West => "WEST",
        }
    }
}
