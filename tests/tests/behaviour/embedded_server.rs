//! Starting the embedded server, and ending it.

use cache_runtime::embedded::Server;
use tests::{Worker, eventually};

use crate::support::WORKER;

#[tokio::test]
async fn the_embedded_server_and_its_folder_go_with_their_owner() {
    for signal in ["INT", "KILL"] {
        let mut owner = Worker::start(WORKER, &["interruptible", "server-owner"]).await;
        owner.go().await;
        let url = owner.line().await.unwrap();
        let mut client = redis::Client::open(url).unwrap().get_connection().unwrap();
        let (_, folder): (String, String) = redis::cmd("CONFIG")
            .arg(&["GET", "dir"])
            .query(&mut client)
            .unwrap();
        assert!(std::fs::exists(&folder).unwrap());
        owner.signal(signal);
        eventually("the folder is gone", async || {
            !std::fs::exists(&folder).unwrap()
        })
        .await;
        assert!(redis::cmd("PING").exec(&mut client).is_err());
    }
}

#[test]
fn an_embedded_server_that_cannot_start_says_why() {
    let error = Server::builder()
        .config("no-such-directive", "1")
        .start()
        .unwrap_err();
    assert!(error.to_string().contains("no-such-directive"), "{error}");
}
