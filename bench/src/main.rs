//! Measures `cache-runtime` beside its peers, against a Redis server of its own. Run it with `scripts/bench`.

mod child;
mod database;
mod link;
mod load;
mod open_loop;
mod peers;
mod report;
mod resident;
mod rig;
mod scenarios;
mod settings;

use std::{fs, num::NonZeroUsize, path::PathBuf, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use cache_runtime::embedded::Server;
use clap::Parser;

use crate::{
    report::{Format, Table},
    rig::Rig,
    scenarios::Scenario,
    settings::Settings,
};

/// Measures cache-runtime beside its peers. A missed target is reported; a wrong value or an unexpected
/// run of a body ends the run with an error.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    /// What to measure [default: all but `backlog` and `compile`, in about twelve minutes]
    scenarios: Vec<Scenario>,
    #[command(flatten)]
    settings: Settings,
    /// Print the results as Markdown tables
    #[arg(long)]
    markdown: bool,
    /// Write a chart of `hits`, `local` and `misses` to this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    #[arg(long, hide = true)]
    child: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(url) = &arguments.child {
        return child::serve(url).await;
    }
    let scenarios = Scenario::chosen(&arguments.scenarios);
    let format = if arguments.markdown {
        Format::Markdown
    } else {
        Format::Text
    };

    let started = Instant::now();
    let server = Server::start()?;
    let rig = Rig::new(&server, arguments.settings).await?;
    println!(
        "{} on loopback, {} cores. Each figure is the median of the rounds, with the lowest and the highest.\n",
        rig.server_version().await?,
        thread::available_parallelism().map_or(1, NonZeroUsize::get),
    );

    let mut tables = Vec::new();
    for (index, scenario) in scenarios.iter().enumerate() {
        eprintln!("[{}/{}] {scenario}", index + 1, scenarios.len());
        peers::warm_up(&rig.peers.cache).await?;
        rig.empty_caches().await?;
        let measured = Box::pin(scenario.run(&rig)).await;
        let measured = measured.with_context(|| format!("the scenario `{scenario}` failed"))?;
        for table in measured.into_iter().filter(Table::has_rows) {
            println!("{}", format.table(&table));
            tables.push(table);
        }
    }
    ensure!(
        !tables.is_empty(),
        "`--only` and `--table` left nothing to measure"
    );
    print!("{}", format.targets(&tables));
    eprintln!("Finished in {:.0?}.", started.elapsed());

    if let Some(path) = arguments.chart {
        fs::write(&path, report::chart(&tables)?)
            .with_context(|| format!("can't write {}", path.display()))?;
    }
    Ok(())
}
