//! Asks for codes, or guesses one, many times at once, and prints the results: `code-user URL TIMES [GUESS]`.

use cache_runtime::{Cache, codes::Codes};
use futures_util::future::try_join_all;

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let [url, times, guess @ ..] = args else {
        anyhow::bail!("expected two or three arguments");
    };
    let cache = Cache::builder(url).timeout(tests::PATIENT).build()?;
    let codes = Codes::new(&cache, "login");
    cache.ping().await?;
    tests::await_go();

    let attempt = async |_| {
        match guess.first() {
            Some(guess) => println!("{:?}", codes.verify("+15550100", guess).await?),
            None => println!("{:?}", codes.issue("+15550100").await?),
        }
        anyhow::Ok(())
    };
    try_join_all((0..times.parse::<usize>()?).map(attempt)).await?;
    Ok(())
}
