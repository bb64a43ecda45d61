//! Reads the tables of boundaries, and spells each row out as cases.
//!
//! `[rule]` heads the rows of a rule. A row is `targets | code`.
//!
//! | Targets | Meaning |
//! |---|---|
//! | `900`, `803-950` | gfx900; one processor of each family from gfx803 to gfx950 |
//! | `:w`, `:n`, `:-` | the finding is a warning, a note, or absent; otherwise it is an error |
//! | `,+feature`, `,callee` | a feature for LLVM; the code is a function and no kernel |
//!
//! | Code | Meaning |
//! |---|---|
//! | `;` | separates instructions |
//! | `!` | marks the consumer, which is otherwise the last instruction |
//! | `<4>` | four wait states are needed here |
//! | `<4 v_nop>` | four of this instruction are needed here |
//! | `<1..4>`, `<1..>` | from 1 on the finding is less severe, and at 4 it is gone |
//! | `<a / b / c>` | `a` is too little, and `b` and `c` are each enough; `&` joins instructions |
//! | `{a/b}` | with `b`, such as another register, nothing is needed |
//!
//! Each gap is also tried across a branch, unless the heading says `adjacent`.

use wavemend::{Rule, Severity};

use crate::support::llvm::FAMILIES;
use crate::support::snippets::Snippet;

/// What the audit must say about a case's rule.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Expected {
    Nothing,
    Exactly(Severity),
    Below(Severity),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Side {
    Short,
    Enough,
    OtherRegister,
    AcrossBranch,
}

pub(crate) struct Case {
    pub rule: &'static Rule,
    pub target: String,
    pub snippet: Snippet,
    /// How many instructions come before the consumer.
    pub consumer: usize,
    pub side: Side,
    pub expected: Expected,
}

/// Ways to fill a gap, as code.
#[derive(Default)]
struct Gap {
    short: String,
    /// The same less the wait state that a branch gives, if there is one to spare.
    short_after_branch: Option<String>,
    milder: Vec<String>,
    enough: Vec<String>,
}

impl Gap {
    fn parse(text: &str) -> Self {
        if text.contains(" / ") {
            let mut ways = text.split(" / ").map(|way| way.replace('&', ";"));
            let short = ways.next().unwrap();
            let enough = ways.collect();
            return Self { short_after_branch: Some(short.clone()), short, enough, milder: vec![] };
        }
        let (counts, filler) = text.split_once(' ').map_or((text, None), |(a, b)| (a, Some(b)));
        let fill = |count: usize| match filler {
            Some(filler) => vec![filler; count].join(";"),
            None => {
                let nop = |from: usize| format!("s_nop {}", (count - from).min(8) - 1);
                (0..count).step_by(8).map(nop).collect::<Vec<_>>().join(";")
            }
        };
        let (least, most) = counts.split_once("..").unwrap_or((counts, counts));
        let (least, most): (usize, Option<usize>) = (least.parse().unwrap(), most.parse().ok());
        let mut milder = vec![least, most.map_or(least, |most| most - 1)];
        milder.dedup();
        Self {
            short: fill(least - 1),
            short_after_branch: least.checked_sub(if filler.is_some() { 1 } else { 2 }).map(fill),
            milder: if most == Some(least) {
                vec![]
            } else {
                milder.into_iter().map(fill).collect()
            },
            enough: most.map(fill).into_iter().collect(),
        }
    }
}

/// The text before, inside and after a pair of brackets.
fn bracketed(text: &str, open: char, close: char) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once(open)?;
    rest.split_once(close).map(|(inside, after)| (before, inside, after))
}

/// The code of each case that a row stands for.
fn spell_out(
    code: &str,
    severity: Option<Severity>,
    adjacent: bool,
) -> Vec<(Side, Expected, String)> {
    let (code, other) = match bracketed(code, '{', '}') {
        Some((before, choice, after)) => {
            let (this, other) = choice.split_once('/').unwrap();
            ([before, this, after].concat(), Some([before, other, after].concat()))
        }
        None => (code.to_owned(), None),
    };
    let fill = |code: &str, filling: &str| match bracketed(code, '<', '>') {
        Some((before, _, after)) => [before, filling, after].concat(),
        None => code.to_owned(),
    };
    let gap = bracketed(&code, '<', '>').map_or_else(Gap::default, |(_, it, _)| Gap::parse(it));
    let Some(severity) = severity else {
        return vec![(Side::Short, Expected::Nothing, fill(&code, &gap.short))];
    };
    let (found, milder) = (Expected::Exactly(severity), Expected::Below(severity));
    let mut cases = vec![(Side::Short, found, fill(&code, &gap.short))];
    cases.extend(gap.milder.iter().map(|it| (Side::Enough, milder, fill(&code, it))));
    cases.extend(gap.enough.iter().map(|it| (Side::Enough, Expected::Nothing, fill(&code, it))));
    cases.extend(other.map(|it| (Side::OtherRegister, Expected::Nothing, fill(&it, &gap.short))));
    if let Some(enough) = gap.enough.first().filter(|_| !adjacent && !gap.short.contains('!')) {
        let mut branch = |expected, skipped: &str, joined: &str| {
            let arms = format!("s_cbranch_scc1 .Ljoin; {skipped}; .Ljoin:; {joined}");
            cases.push((Side::AcrossBranch, expected, fill(&code, &arms)));
        };
        branch(Expected::Nothing, "s_nop 0", enough);
        match &gap.short_after_branch {
            Some(short) => branch(found, enough, short),
            None if gap.milder.is_empty() => branch(Expected::Nothing, enough, ""),
            None => branch(milder, enough, ""),
        }
    }
    cases
}

fn processors(range: &str) -> Vec<String> {
    let place = |name: &str| FAMILIES.iter().position(|it| it[3..] == *name);
    match range.split_once('-').and_then(|(first, last)| Some(place(first)?..=place(last)?)) {
        Some(places) => FAMILIES[places].iter().map(|&it| it.to_owned()).collect(),
        None => vec![format!("gfx{range}")],
    }
}

fn row(rule: &'static Rule, adjacent: bool, line: &str, cases: &mut Vec<Case>) {
    let (targets, code) = line.split_once(" | ").unwrap_or_else(|| panic!("no row: {line}"));
    for word in targets.split(' ') {
        let (word, severity) = match word.split_once(':') {
            None => (word, Some(Severity::Error)),
            Some((word, "w")) => (word, Some(Severity::Warning)),
            Some((word, "n")) => (word, Some(Severity::Note)),
            Some((word, "-")) => (word, None),
            Some(_) => panic!("no severity: {word}"),
        };
        let (range, option) = word.split_once(',').unwrap_or((word, ""));
        let (is_callee, features) = (option == "callee", option.trim_end_matches("callee"));
        for (side, expected, code) in spell_out(code, severity, adjacent) {
            let lines = code.split(';').map(str::trim).filter(|line| !line.is_empty());
            let instructions = || lines.clone().filter(|line| !line.ends_with(':'));
            let marked = instructions().position(|line| line.starts_with('!'));
            let consumer = marked.unwrap_or(instructions().count() - 1);
            let snippet = Snippet::new(lines.map(|line| line.trim_start_matches('!')), is_callee);
            cases.extend(processors(range).into_iter().map(|processor| {
                let target = format!("{processor} {features}").trim_end().to_owned();
                Case { rule, target, snippet: snippet.clone(), consumer, side, expected }
            }));
        }
    }
}

pub(super) fn cases(table: &str) -> Vec<Case> {
    let (mut cases, mut heading) = (Vec::new(), None);
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(("", title, "")) = bracketed(line, '[', ']') {
            let id = title.trim_end_matches(" adjacent");
            heading = Some((Rule::find(id).unwrap_or_else(|| panic!("{id}?")), id != title));
        } else {
            let (rule, adjacent) = heading.expect("a heading");
            row(rule, adjacent, line, &mut cases);
        }
    }
    cases
}
