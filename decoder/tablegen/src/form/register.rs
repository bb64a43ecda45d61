//! Register and source operands.

use super::{Subject, Use, constant_type, item};
use crate::source::bits::Bits;
use crate::source::formats::Slot;
use crate::source::number;

/// Operand codes. Every other register of the subject has a lower number than these.
const S8: u128 = 8;
const V8: u128 = 256 + 8;
const ONE: u128 = 129;
const LITERAL: u128 = 255;

/// A register token, such as `v8.l` or `s[8:11]`.
struct Run {
    file: char,
    first: u32,
    count: u32,
}

impl Run {
    fn parse(token: &str) -> Option<Run> {
        let mut chars = token.trim_start_matches('[').chars();
        let file = chars.next().filter(|file| "sva".contains(*file))?;
        let numbers = chars.as_str().split([',', '.', ']']).next()?.trim_start_matches('[');
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let first = first.parse().ok()?;
        Some(Run { file, first, count: last.parse::<u32>().ok()? + 1 - first })
            .filter(|_| !token.contains("/*"))
    }
}

fn width(token: Option<&&str>) -> Option<u32> {
    Some(Run::parse(token?)?.count)
}

impl Subject<'_> {
    /// The words with an operand code in the slot, if it can hold that code.
    fn with_code(&self, slot: &Slot, code: u128) -> Option<u128> {
        let shift = slot.number("shift").unwrap_or(0);
        let (value, extra) = match (&*slot.kind, code >= 256) {
            ("source", _) | ("scalar", false) => (code, 0),
            ("scalar", true) => return None,
            (_, true) => (code - 256, 0),
            (_, false) => (code, 1 << slot.number("scalar")?),
        };
        let fits = value >> shift <= slot.bits.all_ones() && value >> shift << shift == value;
        fits.then(|| self.with(slot, value >> shift) | extra)
    }

    /// The words with the register in the slot, and the place where the text shows it.
    fn try_register(&self, slot: &Slot, code: u128) -> Option<(u128, usize)> {
        let words = self.with_code(slot, code)?;
        let is_it = |run: Run| run.first == 8 && (run.file == 's') == (code == S8);
        let tokens = self.lab.tokens(words);
        let mut positions =
            (0..tokens.len()).filter(|&at| Run::parse(tokens[at]).is_some_and(is_it));
        Some((words, positions.nth(slot.has("repeated").into())?))
    }

    pub(super) fn register(&self, slot: &Slot) -> Option<Use> {
        let [vector, scalar] = [V8, S8].map(|code| self.try_register(slot, code));
        let (words, position) = vector.or(scalar)?;
        let mut options = Vec::new();
        let mut bits = slot.bits.mask();
        let mut count = width(self.lab.tokens(words).get(position))?;
        for (key, value) in &slot.options {
            // With no register left, the operand's field must be zero.
            let start = if key == "plus" { self.words } else { words };
            let Some(field) = self.try_option(start, position, key, value) else { continue };
            bits |= field;
            if key == "plus" && words & field != 0 {
                count -= 1;
            }
            let is_one_of_several =
                slot.options.iter().filter(|(other, _)| other == key).count() > 1;
            options.push(if is_one_of_several { format!("{key}={value}") } else { key.clone() });
        }
        if self.lab.tokens(words)[position].starts_with('a') {
            options.push("agpr".to_owned());
        }
        if vector.is_none() && self.with_code(slot, V8).is_some() {
            options.push("no-vgpr".to_owned());
        }
        if scalar.is_none() && self.with_code(slot, S8).is_some() {
            options.push("no-sgpr".to_owned());
        }
        let access = self.access(words)?;
        if access.is_empty() {
            options.splice(0..0, self.constants(slot, position));
        }
        options.splice(0..0, self.widths(position, count));
        bits |= slot.number("scalar").map_or(0, |bit| 1 << bit);
        Some(Use {
            position: Some(position),
            item: format!("{access}{}", item(&slot.name, &options)),
            bits,
        })
    }

    /// `2`, or `1/2` for wave32 and wave64. Nothing for a single register.
    fn widths(&self, position: usize, count: u32) -> Option<String> {
        let narrow = self.narrow_tokens.as_ref().and_then(|tokens| width(tokens.get(position)));
        match narrow.filter(|&narrow| Some(narrow) != width(self.tokens.get(position))) {
            Some(narrow) => Some(format!("{narrow}/{count}")),
            None => (count != 1).then(|| count.to_string()),
        }
    }

    /// `=` if register 8 is written, `+` if it is read too.
    fn access(&self, words: u128) -> Option<&'static str> {
        let is_it =
            |value: &str| value.split('_').next().is_some_and(|first| first.ends_with("GPR8"));
        let operands = &self.lab.ask(words)?.operands;
        let has = |is_def| operands.iter().any(|it| it.is_def == is_def && is_it(&it.value));
        Some(match (has(true), has(false)) {
            (true, true) => "+",
            (true, false) => "=",
            (false, _) => "",
        })
    }

    /// The type of the constants that the slot takes, and `lit` if a literal is among them.
    fn constants(&self, slot: &Slot, position: usize) -> Option<String> {
        let [one, literal] = [ONE, LITERAL].map(|code| self.with_code(slot, code));
        let shows = |words, wanted: fn(&str) -> bool| {
            self.lab.tokens(words).get(position).is_some_and(|token| wanted(token))
        };
        let takes_literal = self.lab.format.takes_literals
            && shows(literal?, |token| token.ends_with("5678") || token.ends_with("5678)"));
        if !shows(one?, |token| token == "1") && !takes_literal {
            return None;
        }
        let [constant, register] = [one?, self.words].map(|words| self.lab.ask(words));
        let mut pairs = constant?.operands.iter().zip(&register?.operands);
        let (changed, _) = pairs.find(|(new, old)| new.value != old.value)?;
        let name = constant_type(changed.operand_type)?;
        Some(if takes_literal { format!("{name},lit") } else { name.to_owned() })
    }

    /// The bits of an option, if changing them does to the operand what the option says.
    fn try_option(&self, words: u128, position: usize, key: &str, value: &str) -> Option<u128> {
        let change = match key {
            "format" => Bits::parse(value).place(4),
            "neg" | "abs" | "sext" | "high" | "acc" | "plus" | "enable" => 1 << number(value),
            _ => return None,
        };
        let old = *self.lab.tokens(words).get(position)?;
        let new = *self.lab.tokens(words ^ change).get(position)?;
        let size = |words| self.lab.ask(words).map(|answer| answer.size);
        let has_effect = match key {
            // The change has split an instruction from its prefix.
            _ if size(words) != size(words ^ change) => false,
            "neg" => new == format!("-{old}"),
            "abs" => new == format!("|{old}|"),
            "sext" => new == format!("sext({old})"),
            "high" => new != old && new == old.replace(".l", ".h"),
            "acc" => new != old && new == old.replacen('v', "a", 1),
            "enable" => new == "off",
            _ => new == "off" || width(Some(&new))? != width(Some(&old))?,
        };
        has_effect.then_some(change)
    }
}
