//! A server that holds scripts to Redis Cluster's rules.

use crate::{Redis, eventually};

impl Redis {
    /// A cluster whose only node has every slot. A plain client can use it, and it refuses a command
    /// whose keys are in different slots.
    pub async fn cluster_of_one() -> Self {
        let redis = Self::with_config(&[("cluster-enabled", "yes")]);
        redis.run(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
        eventually("the cluster is up", async || {
            let info: String = redis.query(&["CLUSTER", "INFO"]);
            info.contains("cluster_state:ok")
        })
        .await;
        redis
    }
}
