//! Seeded random programs with branches and loops, over few registers so that they collide.

use std::collections::HashSet;
use std::fs;

use fastrand::Rng;

use crate::support::snippets::Snippet;
use crate::support::{Scratch, llvm, random, repository};

/// Every family, and the modes that change the rules.
pub(crate) fn targets() -> impl Iterator<Item = &'static str> {
    let modes = ["gfx801", "gfx906 -xnack", "gfx1010 +wavefrontsize64", "gfx1100 +wavefrontsize64"];
    llvm::FAMILIES.into_iter().chain(modes)
}

pub(crate) struct Generator {
    random: Rng,
    /// For each line of the vocabulary that the target has, some instructions of that shape.
    shapes: Vec<Vec<String>>,
    is_gfx12: bool,
    /// Whether programs may have branches, calls and expert mode.
    pub is_plain: bool,
}

/// Fills the holes of one line of the vocabulary.
fn instance(template: &str, is_wave64: bool, random: &mut Rng) -> String {
    let [bits, vcc, exec, mask] =
        if is_wave64 { ["b64", "vcc", "exec", "%s2"] } else { ["b32", "vcc_lo", "exec_lo", "%s"] };
    let template = template
        .replace("%b", bits)
        .replace("%vcc", vcc)
        .replace("%exec", exec)
        .replace("%m", mask);
    let mut parts = template.split('%');
    let mut line = parts.next().unwrap().to_owned();
    for part in parts {
        let (file, rest) = part.split_at(1);
        let text = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let count: u8 = rest[..rest.len() - text.len()].parse().unwrap_or(1);
        let alignment = if file == "s" || count == 8 { count } else { count.min(2) };
        let first = random.u8(0..8.max(2 * alignment)) / alignment * alignment;
        line += &match (file, count) {
            ("n", _) => random.u8(0..3).to_string(),
            (_, 1) => format!("{file}{first}"),
            _ => format!("{file}[{first}:{}]", first + count - 1),
        };
        line += text;
    }
    line
}

/// The numbers of the lines that LLVM rejects, from 0.
fn rejected(target: &str, lines: &[String]) -> HashSet<usize> {
    let (processor, features) = target.split_once(' ').unwrap_or((target, ""));
    let scratch = Scratch::new();
    scratch.write("lines", lines.join("\n"));
    let options = format!("-triple=amdgcn-amd-amdhsa -mcpu={processor} -mattr={features} lines");
    let errors = scratch.run("llvm-mc-22", options.split(' ')).stderr;
    let number = |line: &str| line.strip_prefix("lines:")?.split(':').next()?.parse::<usize>().ok();
    errors.lines().filter_map(number).map(|number| number - 1).collect()
}

impl Generator {
    pub(crate) fn new(target: &str, seed: u64) -> Self {
        const EACH: usize = 24;
        let mut random =
            random(target.bytes().fold(seed, |seed, it| seed.wrapping_mul(31) + u64::from(it)));
        let is_gfx12 = target.starts_with("gfx12");
        let is_wave64 = !target.starts_with("gfx1") || target.contains("wavefrontsize64");
        // What the old wait instruction does on gfx12 is not established, and LLVM
        // assembles a WMMA of gfx12.0 for gfx1250, which lacks it.
        let is_usable = |line: &&str| {
            !(line.starts_with('#')
                || is_gfx12 && line.starts_with("s_waitcnt ")
                || target == "gfx1250" && line.contains("16x16x16_f16"))
        };
        let vocabulary =
            fs::read_to_string(repository("tests/suite/model/vocabulary.txt")).unwrap();
        let templates = vocabulary.lines().filter(is_usable);
        let lines: Vec<String> = templates
            .flat_map(|it| [it; EACH])
            .map(|it| instance(it, is_wave64, &mut random))
            .collect();
        let rejected = rejected(target, &lines);
        let mut shapes = vec![Vec::new(); lines.len() / EACH];
        for (number, line) in lines.into_iter().enumerate().filter(|it| !rejected.contains(&it.0)) {
            shapes[number / EACH].push(line);
        }
        shapes.retain(|shape| !shape.is_empty());
        Self { random, shapes, is_gfx12, is_plain: false }
    }

    /// Leaves out the instructions that start with any of these.
    pub(crate) fn without(mut self, mnemonics: &[&str]) -> Self {
        self.shapes.retain(|shape| !mnemonics.iter().any(|it| shape[0].starts_with(it)));
        self
    }

    /// Up to `length` instructions, of a few shapes so that each meets the others often.
    pub(crate) fn program(&mut self, length: usize) -> Snippet {
        let random = &mut self.random;
        let theme: Vec<_> =
            (0..random.usize(2..10)).map(|_| random.choice(&self.shapes).unwrap()).collect();
        let mut lines: Vec<String> = Vec::new();
        for _ in 0..random.usize(2..=length) {
            let shape = *random.choice(&theme).unwrap();
            lines.push(random.choice(shape).unwrap().clone());
        }
        if self.is_plain {
            return Snippet::new(lines, false);
        }
        let mut insert = |random: &mut Rng, line| lines.insert(random.usize(..=lines.len()), line);
        for label in 0..random.usize(0..4) {
            let branch =
                random.choice(["s_cbranch_scc0", "s_cbranch_scc1", "s_cbranch_vccnz"]).unwrap();
            insert(random, format!("{branch} .L{label}"));
            insert(random, format!(".L{label}:"));
        }
        if random.u8(..8) == 0 {
            insert(random, "s_swappc_b64 s[30:31], s[6:7]".to_owned());
            return Snippet::new(lines, false);
        }
        let is_callee = random.u8(..6) == 0;
        if is_callee {
            lines.insert(0, if self.is_gfx12 { "s_wait_idle" } else { "s_waitcnt 0" }.into());
            lines.push("s_setpc_b64 s[30:31]".into());
        } else if self.is_gfx12 && random.u8(..3) == 0 {
            lines.insert(0, "s_setreg_imm32_b32 hwreg(26, 0, 2), 2".into());
        }
        Snippet::new(lines, is_callee)
    }

    pub(crate) fn programs(&mut self, count: usize, length: usize) -> Vec<Snippet> {
        (0..count).map(|_| self.program(length)).collect()
    }
}
