//! Build times of a small program, in the dev profile.

use std::{env, fmt::Write, fs, path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};

use crate::{
    peers::Peer::{self, Cached, Ours},
    report::{Column, Table, Unit},
    rig::{Rig, Rounds},
};

const FUNCTIONS: u32 = 50;
const CLEAN: Column = Column("clean build", Unit::Seconds);
const PLAIN: Column = Column("50 plain functions", Unit::Seconds);
const ANNOTATED: Column = Column("50 annotated", Unit::Seconds);
const EACH: Column = Column("each attribute", Unit::Seconds);
const SIZE: Column = Column("binary, each attribute", Unit::Bytes);

pub async fn times(rig: &Rig) -> Result<Vec<Table>> {
    let turn = async |peer| {
        let folder = tempfile::tempdir()?;
        let project = folder.path();
        create(project, peer)?;
        cargo(project, "fetch")?;
        let build = |functions, attribute| {
            fs::write(project.join("src/main.rs"), program(functions, attribute)?)?;
            let seconds = cargo(project, "build")?;
            let size = fs::metadata(project.join("target/debug/program"))?.len();
            anyhow::Ok((seconds, f64::from(u32::try_from(size)?)))
        };
        let (clean, with_one) = build(1, Some(peer))?;
        let (plain, _) = build(FUNCTIONS, None)?;
        let (annotated, with_all) = build(FUNCTIONS, Some(peer))?;
        Ok([
            clean,
            plain,
            annotated,
            (annotated - plain) / f64::from(FUNCTIONS),
            (with_all - with_one) / f64::from(FUNCTIONS - 1),
        ])
    };
    let columns = [CLEAN, PLAIN, ANNOTATED, EACH, SIZE];
    let table = rig
        .measure(
            "Compile time",
            Rounds::Few(3),
            &[Ours, Cached],
            columns,
            turn,
        )
        .await?;
    Ok(vec![table.ratio(CLEAN, Ours, Cached, None).ratio(EACH, Ours, Cached, None).ratio(SIZE, Ours, Cached, None).note(
        "Dev profile, not incremental. The clean build has one function, serde and tokio, and default features \
         (for cached, with `redis_tokio`). Each function returns a type of its own.",
    )])
}

fn create(project: &Path, peer: Peer) -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let dependency = match peer {
        Ours => format!(
            "cache-runtime = {{ path = {} }}",
            serde_json::to_string(&workspace.join("cache-runtime"))?
        ),
        _ => r#"cached = { version = "~4.1", features = ["redis_tokio"] }"#.into(),
    };
    let manifest = format!(
        r#"
        [workspace]
        [package]
        name = "program"
        edition = "2024"
        [dependencies]
        serde = {{ version = "1", features = ["derive"] }}
        tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}
        {dependency}
        "#
    );
    fs::create_dir(project.join("src"))?;
    fs::write(project.join("src/main.rs"), "")?;
    fs::write(project.join("Cargo.toml"), manifest)?;
    // So that the versions are the workspace's.
    fs::copy(workspace.join("Cargo.lock"), project.join("Cargo.lock"))?;
    Ok(())
}

/// Functions with one value type between them would share their generic code, which real ones rarely can.
fn program(functions: u32, cached_by: Option<Peer>) -> Result<String> {
    let (mut items, mut calls) = (String::new(), String::new());
    for n in 0..functions {
        let attribute = match cached_by {
            None => String::new(),
            Some(Ours) => format!(r#"#[cache_runtime::redis_cache(prefix = "row{n}", key = "{{id}}", ttl = "5m")]"#),
            Some(_) => r#"#[cached::macros::concurrent_cached(redis = true, ttl_secs = 300, map_error = "|e| e.to_string()")]"#
                .into(),
        };
        writeln!(
            items,
            "#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            struct Row{n} {{ id: u64, name: String }}
            {attribute}
            async fn row{n}(id: u64) -> Result<Row{n}, String> {{ Ok(Row{n} {{ id, name: id.to_string() }}) }}"
        )?;
        writeln!(
            calls,
            r#"tokio::spawn(async {{ println!("{{:?}}", row{n}({n}).await) }});"#
        )?;
    }
    Ok(format!(
        "{items}\n#[tokio::main]\nasync fn main() {{\n{calls}}}\n"
    ))
}

/// Gives the seconds that it took.
fn cargo(project: &Path, subcommand: &str) -> Result<f64> {
    let start = Instant::now();
    let output = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .arg(subcommand)
        .current_dir(project)
        .env("CARGO_TARGET_DIR", project.join("target"))
        .env("CARGO_INCREMENTAL", "0")
        // A compiler cache would make a clean build anything but.
        .env("RUSTC_WRAPPER", "")
        .output()?;
    ensure!(
        output.status.success(),
        "cargo {subcommand} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(start.elapsed().as_secs_f64())
}
