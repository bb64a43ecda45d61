//! Regenerates the tables of the families named on the command line, or all of them.

fn main() -> anyhow::Result<()> {
    let named: Vec<String> = std::env::args().skip(1).collect();
    let is_wanted = |family: &str| named.is_empty() || named.iter().any(|name| name == family);
    let files = wavemend_tablegen::generate(is_wanted)?;
    anyhow::ensure!(
        files.len() >= named.len(),
        "usage: wavemend-tablegen [FAMILY...], as processors.txt names them"
    );
    for (name, text) in files {
        println!("{name}: {} lines", text.lines().count());
        std::fs::write(wavemend_tablegen::tables_directory().join(name), text)?;
    }
    Ok(())
}
