//! Turns the text in `tables/` into static data, so that nothing is initialised at run time.

mod definition;
mod index;
mod lower;
mod pool;
mod rows;
mod rules;
#[allow(dead_code, reason = "the table generator uses the rest")]
mod source;

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use source::Families;
use source::processors::Processor;
use source::table::Table;

fn read(name: &str) -> String {
    fs::read_to_string(format!("tables/{name}.txt"))
        .unwrap_or_else(|error| panic!("tables/{name}.txt: {error}"))
}

fn write(name: &str, content: impl AsRef<[u8]>) {
    let directory = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&directory).join(name), content).expect("OUT_DIR is writable");
}

fn main() {
    println!("cargo::rerun-if-changed=tables");
    let processors = source::processors::parse(&read("processors"));
    write("processors.rs", descriptions(&processors));

    let families = Families::of(&processors);
    let (formats, rules) = (read("formats"), read("meanings") + &read("overrides"));
    let mut arrays = lower::Arrays::default();
    let (mut tables, mut is_used) = (BTreeMap::new(), BTreeMap::new());
    let mut rows = Vec::new();
    for family in &families.0 {
        let table = source::table::parse(&read(family), &tables);
        let formats = source::formats::parse(&formats, &families, family);
        let rules = rules::parse(&rules, &families, family);
        let members: Vec<_> =
            processors.iter().filter(|it| it.family == *family).map(|it| &*it.name).collect();
        rows.push(rows::list(&table, &formats, &rules, &members, &mut arrays));
        tables.insert(family.clone(), table);
        for rule in rules {
            *is_used.entry(rule.line).or_default() |= rule.is_used.get();
        }
    }
    is_used.retain(|_, is_used: &mut bool| !*is_used);
    assert!(is_used.is_empty(), "these rules pick no instruction: {:#?}", is_used.keys());

    let mut index = index::Index::default();
    let vocabulary = |(family, rows): (&String, _)| vocabulary(&tables[family], index.add(rows));
    let vocabularies: Vec<_> =
        families.0.iter().zip(rows.iter().map(Vec::as_slice)).map(vocabulary).collect();
    for (name, bytes) in index.files() {
        write(name, bytes);
    }
    let lists = &arrays.lists.elements;
    let statics = [
        arrays.forms.to_static("FORMS", "Form"),
        arrays.semantics.to_static("SEMANTICS", "Semantics"),
        arrays.items.to_static("ITEMS", "Item"),
        arrays.slots.to_static("SLOTS", "Slot"),
        family_order(&families),
        format!("const MNEMONIC_PADDING: usize = {};\n", index::MNEMONIC_PADDING),
        format!("static LISTS: [u16; {}] = {lists:?};\n", lists.len()),
        format!("static VOCABULARIES: &[Vocabulary] = &[{}];\n", vocabularies.join(",\n")),
    ];
    write("tables.rs", statics.concat());
}

/// The tables are indexed by `Family`, which is written by hand.
fn family_order(families: &Families) -> String {
    let place =
        |(index, name): (usize, &String)| format!("Family::G{} as usize == {index}", &name[1..]);
    let places: Vec<_> = families.0.iter().enumerate().map(place).collect();
    let cause = "Family and Family::LATEST must follow processors.txt";
    format!(
        "const _: () = assert!({} && Family::COUNT == {}, {cause:?});\n",
        places.join(" && "),
        places.len()
    )
}

/// Names are kept as lines of text, since a pointer for each would need relocating at start-up.
fn vocabulary(table: &Table, by_name: [usize; 2]) -> String {
    let aliases: String =
        table.aliases.iter().map(|(alias, name)| format!("{alias} {name}\n")).collect();
    let symbols = |kind: &str| {
        let symbols = table.symbols.get(kind).into_iter().flatten();
        let lines: String = symbols.map(|(value, name)| format!("{value} {name}\n")).collect();
        format!("{}: Symbols({lines:?})", kind.replace('-', "_"))
    };
    let symbols = ["hwreg", "message", "version", "buffer-format", "export-target"].map(symbols);
    format!("Vocabulary {{ by_name: {by_name:?}, aliases: {aliases:?}, {} }}", symbols.join(", "))
}

fn descriptions(all: &[Processor]) -> String {
    let description = |(index, processor): (usize, &Processor)| {
        let position =
            |name| all.iter().position(|it| it.name == name).expect("a member is a processor");
        let members: Vec<_> = processor
            .value("members")
            .iter()
            .flat_map(|names| names.split(','))
            .map(position)
            .collect();
        let index_in_family =
            all[..index].iter().filter(|earlier| earlier.family == processor.family).count();
        let flags = ["xnack", "sramecc"].map(|flag| format!("{flag}: {}", processor.has(flag)));
        let Processor { name, mach, family, limits: [waves, vgprs, granule, lds], .. } = processor;
        format!(
            "Description {{ name: {name:?}, mach: {mach}, family: Family::G{}, index_in_family: {index_in_family}, members: &{members:?}, \
             waves: {waves}, vgprs: {vgprs}, vgpr_granule: {granule}, lds_kib: {lds}, {} }},\n",
            &family[1..],
            flags.join(", "),
        )
    };
    format!("&[\n{}]", all.iter().enumerate().map(description).collect::<String>())
}
