//! Starts an embedded server, prints its URL, and waits to be killed.

pub fn run() -> anyhow::Result<()> {
    tests::await_go();
    let server = cache_runtime::embedded::Server::start()?;
    println!("{}", server.url());
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
