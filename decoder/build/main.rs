//! Turns the text in `tables/` into static data.

mod source;

use std::fmt::Write;
use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=tables");
    let all = source::processors::parse(&fs::read_to_string("tables/processors.txt").unwrap());
    let mut out = String::from("&[\n");
    for p in &all {
        let members: Vec<_> = p
            .value("members")
            .iter()
            .flat_map(|m| m.split(','))
            .map(|m| all.iter().position(|p| p.name == m).unwrap())
            .collect();
        writeln!(out, "Description {{ name: {:?}, mach: {}, family: Family::G{}, xnack: {}, sramecc: {}, members: &{members:?} }},", p.name, p.mach, &p.family[1..], p.has("xnack"), p.has("sramecc")).unwrap();
    }
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("processors.rs"), out + "]").unwrap();
}
