//! Random edits to a listing must give the code that LLVM assembles from the same text.

use std::fmt::Write as _;

use fastrand::Rng;
use wavemend::Patch;

use super::{apply, listing_of, without_repairs};
use crate::support::{is_full_campaign, llvm, random};

const FUNCTIONS: usize = 24;
const LABELS: usize = 4;

/// Lines that stay together: a label, an instruction, or the three that form an address.
fn new_item(random: &mut Rng, labels: &[String]) -> String {
    let label = &labels[random.usize(..labels.len())];
    match random.u8(..8) {
        0 => format!("s_cbranch_scc{} {label}", random.u8(..2)),
        1 => {
            let target = ["table", "table+0x8", "f0", label][random.usize(..4)];
            let low = 4 + 2 * random.u8(..2);
            let high = low + 1;
            format!(
                "s_getpc_b64 s[{low}:{high}]\ns_add_u32 s{low}, s{low}, rel_lo({target})\n\
                 s_addc_u32 s{high}, s{high}, rel_hi({target})"
            )
        }
        2 => format!("v_mov_b32_e32 v0, {:#x}", random.u16(256..)),
        _ => format!("v_mov_b32_e32 v{}, {}", random.u8(..2), random.u8(..3)),
    }
}

fn assemble(target: &str, bodies: &[String]) -> Vec<u8> {
    let mut source = ".rodata\n.type table,@object\ntable: .zero 16\n.size table, 16\n".to_owned();
    for (number, body) in bodies.iter().enumerate() {
        let mut code = String::new();
        for line in body.replace(".L", &format!(".Lf{number}_")).lines() {
            let operand = |part, addend| {
                let (before, rest) = line.split_once(&format!("rel_{part}("))?;
                let name = rest.split_once(')')?.0;
                let (name, offset) = name.split_once('+').unwrap_or((name, "0"));
                Some(format!("{before}{name}@rel32@{part}+{offset}+{addend}"))
            };
            _ = writeln!(
                code,
                "{}",
                operand("lo", 4).or(operand("hi", 12)).as_deref().unwrap_or(line)
            );
        }
        source += &llvm::function(&format!("f{number}"), &code);
    }
    llvm::assemble(target, &source)
}

fn original_body(random: &mut Rng) -> String {
    let labels: Vec<String> = (0..LABELS).map(|number| format!(".Lold{number}")).collect();
    let mut items: Vec<String> =
        (0..random.usize(4..30)).map(|_| new_item(random, &labels)).collect();
    items.extend(labels.iter().map(|label| format!("{label}:")));
    random.shuffle(&mut items);
    items.join("\n") + "\ns_endpgm"
}

/// Adds, copies, deletes, moves and changes items, labels too. The last line stays.
fn edit(random: &mut Rng, lines: &[&str], keeps_comments: bool) -> String {
    let is_rest_of_address = |line: &str| line.contains("rel_lo") || line.contains("rel_hi");
    let lines: Vec<&str> = lines
        .iter()
        .map(|it| if keeps_comments { it } else { it.split("//").next().unwrap().trim() })
        .collect();
    let (last, lines) = lines.split_last().unwrap();
    let mut items: Vec<String> =
        lines.chunk_by(|_, next| is_rest_of_address(next)).map(|it| it.join("\n")).collect();
    items.insert(random.usize(..=items.len()), ".Lnew:".to_owned());
    let labels: Vec<String> =
        items.iter().filter_map(|it| it.strip_suffix(':')).map(str::to_owned).collect();

    for _ in 0..random.usize(..8) {
        let (from, to) = (random.usize(..items.len()), random.usize(..items.len()));
        let is_label = items[from].ends_with(':');
        match random.u8(..6) {
            0 => items.insert(to, new_item(random, &labels)),
            1 if !is_label => items.insert(to, items[from].clone()),
            2 if !is_label => drop(items.remove(from)),
            3 if !is_label => {
                items[from] = items[from]
                    .replace("scc0", "scc1")
                    .replace("v0,", "v1,")
                    .replace("(table)", "(f0)")
            }
            4 => items[from.min(to)..=from.max(to)].reverse(),
            _ => {
                let item = items.remove(from);
                items.insert(to, item);
            }
        }
    }
    items.join("\n") + "\n" + last
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_edited_listing_gives_what_llvm_assembles_from_it() {
    for seed in 0..if is_full_campaign() { 120 } else { 6 } {
        let mut random = random(seed);
        let target = ["gfx900", "gfx1030", "gfx1100"][seed as usize % 3];
        let bodies: Vec<String> = (0..FUNCTIONS).map(|_| original_body(&mut random)).collect();
        let object = assemble(target, &bodies);

        let (mut listing, mut bodies) = (String::new(), Vec::new());
        for function in listing_of(&object).split_terminator(".end_function\n\n") {
            let lines: Vec<&str> = function.lines().collect();
            let body = edit(&mut random, &lines[1..], seed % 2 == 0);
            _ = writeln!(listing, "{}\n{body}\n.end_function", lines[0]);
            bodies.push(body);
        }
        let patched = apply(&object, &Patch::from_listing(&listing).unwrap(), &without_repairs());
        let patched = patched.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{listing}"));
        let [actual, expected] = [patched, assemble(target, &bodies)].map(|it| listing_of(&it));
        for ((actual, expected), body) in
            actual.split(".end_function").zip(expected.split(".end_function")).zip(&bodies)
        {
            assert_eq!(super::code_of(actual), super::code_of(expected), "seed {seed}:\n{body}");
        }
    }
}
