//! Reads immediates and modifiers.

use super::cursor::{Cursor, Parsed};
use super::parser::Parser;
use crate::image::DIMENSIONS;
use crate::syntax::{self, DELAY_FIELDS, INDEX_MODES, VERSION_FLAGS};
use crate::table::{Style, Symbols, Value, Vocabulary};
use crate::{Family, Role};

impl Parser<'_> {
    pub(super) fn is_at_modifier(&self, value: &Value) -> bool {
        let word = self.cursor.peek_word();
        match value.style {
            _ if !value.label.is_empty() => word == value.label,
            Style::Dpp => {
                word == "quad_perm"
                    || syntax::dpp_controls(self.isa.family).any(|control| control.name == word)
            }
            _ => matches!(word, "mul" | "div"),
        }
    }

    pub(super) fn modifier(&mut self, value: &Value) -> Parsed<()> {
        self.cursor.eat(value.label);
        if value.style == Style::Flag {
            value.bits.set(&mut self.words, 1);
            return Ok(());
        }
        if !value.label.is_empty() {
            self.cursor.require(":")?;
        }
        self.value(value)
    }

    pub(super) fn value(&mut self, value: &Value) -> Parsed<()> {
        let (family, class) = (self.isa.family, self.class());
        let names = Vocabulary::of(family);
        let cursor = &mut self.cursor;
        let raw = match value.style {
            Style::List(bits) => return self.list(value, bits),
            // For compatibility with AMD's assembler, `bound_ctrl:0` sets the bit too.
            _ if value.label == "bound_ctrl" => cursor.up_to(1)? | 1,
            Style::Names(_)
                if value.label.is_empty() && (cursor.eat("mul:1") || cursor.eat("div:1")) =>
            {
                0
            }
            Style::Names(names) => cursor.one_of(names)?,
            Style::Lanes => cursor.packed_list(8, 3)?,
            Style::Dpp => dpp_control(cursor, family)?,
            Style::Dimension => dimension(cursor)?,
            Style::Attribute => attribute(cursor)?,
            Style::ExportTarget => symbol(cursor, &names.export_target, "an export target")?,
            _ if cursor.is_at_number()
                && (value.style != Style::Version || !cursor.rest().contains('|')) =>
            {
                // A 16-bit immediate, such as a branch's, may be written signed or unsigned, unless
                // it is compared as unsigned.
                let is_unsigned = value.role == Some(Role::Src1) && !value.is_signed;
                let least = if value.is_operand && value.bits.count() == 16 && !is_unsigned {
                    i16::MIN.into()
                } else {
                    *value.range().start()
                };
                let most =
                    if least == i16::MIN.into() { u16::MAX.into() } else { *value.range().end() };
                cursor.integer(least, most)? as u32
            }
            Style::Waitcnt | Style::Depctr => return self.wait_limits(value.style),
            Style::Swizzle => swizzle(cursor, family)?,
            Style::Hint => {
                let word = cursor.peek_word();
                let is_it = |hint, scope| {
                    syntax::hint_name(class, scope, hint).is_some_and(|name| name.concat() == word)
                };
                let hint = (0..=value.bits.all_ones())
                    .find(|&hint| (0..4).any(|scope| is_it(hint, scope)));
                self.hint = hint.map(|_| (word, cursor.at));
                let hint = hint.or((word == "TH_DEFAULT").then_some(0));
                hint.map_or_else(|| cursor.expected("a temporal hint for this kind of access"), Ok)
                    .inspect(|_| _ = cursor.word())?
            }
            Style::BufferFormat => buffer_format(cursor, &names.buffer_format)?,
            Style::Delay => delay(cursor)?,
            Style::Hwreg => hardware_register(cursor, &names.hwreg)?,
            Style::Message => message(cursor, &names.message, family)?,
            Style::IndexMode => index_mode(cursor)?,
            Style::Version => version(cursor, &names.version)?,
            _ => return cursor.expected("a number"),
        };
        value.bits.set(&mut self.words, raw);
        Ok(())
    }

    /// Elements that are left out are zero.
    fn list(&mut self, value: &Value, bits: &[Option<u8>]) -> Parsed<()> {
        const LONGEST: usize = 4;
        self.cursor.require("[")?;
        bits.iter().flatten().for_each(|&bit| self.words.set_bit(bit, false));
        for index in 0..LONGEST {
            let start = self.cursor.at;
            match (self.cursor.up_to(1)?, bits.get(index).copied().flatten()) {
                (element, Some(bit)) => self.words.set_bit(bit, element != 0),
                (element, None) if element <= value.default => {}
                _ => {
                    return self
                        .cursor
                        .error_at(start, format!("this element of {} must be 0", value.label));
                }
            }
            if !self.cursor.eat(",") {
                break;
            }
        }
        self.cursor.require("]")
    }

    fn wait_limits(&mut self, style: Style) -> Parsed<()> {
        let mut open = self.row.semantics().waits.to_vec();
        open.iter().for_each(|(_, bits)| bits.set(&mut self.words, bits.all_ones()));
        loop {
            let name = |counter: crate::Counter| match style {
                Style::Depctr => format!("depctr_{}", counter.name(self.isa.processor())),
                _ => syntax::waitcnt_name(counter).to_owned(),
            };
            let names: Vec<_> = open.iter().map(|&(counter, _)| name(counter)).collect();
            let index =
                self.cursor.one_of(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
            let (_, bits) = open.remove(index as usize);
            self.cursor.require("(")?;
            bits.set(&mut self.words, self.cursor.up_to(bits.all_ones())?);
            self.cursor.require(")")?;
            let is_joined = self.cursor.eat("&") || self.cursor.eat(",");
            if open.is_empty() || !is_joined && self.cursor.is_at_end() {
                return Ok(());
            }
        }
    }
}

fn symbol(cursor: &mut Cursor, symbols: &Symbols, what: &str) -> Parsed<u32> {
    cursor.attempt(|cursor| symbols.number(cursor.word())).map_or_else(|| cursor.expected(what), Ok)
}

fn dpp_control(cursor: &mut Cursor, family: Family) -> Parsed<u32> {
    let (start, name) = (cursor.at, cursor.word());
    let argument = match cursor.eat(":") {
        true if name == "quad_perm" => return cursor.packed_list(4, 2),
        true => Some(cursor.up_to(u32::MAX)?),
        false => None,
    };
    let code =
        syntax::dpp_controls(family).filter(|control| control.name == name).find_map(|control| {
            match (control.arguments, argument) {
                (None, None) => Some(control.code),
                (Some((first, last)), Some(argument)) if (first..=last).contains(&argument) => {
                    Some(control.code + argument - first)
                }
                _ => None,
            }
        });
    code.map_or_else(
        || cursor.error_at(start, format!("there is no DPP control {}", cursor.since(start))),
        Ok,
    )
}

fn dimension(cursor: &mut Cursor) -> Parsed<u32> {
    if cursor.rest().starts_with(syntax::DIMENSION_PREFIX) {
        cursor.advance(syntax::DIMENSION_PREFIX.len());
    }
    cursor.one_of(&DIMENSIONS.map(|(name, ..)| name))
}

fn attribute(cursor: &mut Cursor) -> Parsed<u32> {
    let number = cursor.attempt(|cursor| {
        cursor.word().strip_prefix("attr")?.parse().ok().filter(|&number: &u32| number < 64)
    });
    let Some(number) = number else { return cursor.expected("an attribute such as attr0.x") };
    Ok(number | cursor.one_of(&syntax::CHANNELS)? << 6)
}

fn swizzle(cursor: &mut Cursor, family: Family) -> Parsed<u32> {
    cursor.require("swizzle")?;
    cursor.require("(")?;
    let modes = ["QUAD_PERM", "SWAP", "REVERSE", "BROADCAST", "BITMASK_PERM", "FFT", "ROTATE"];
    let modes = if family >= Family::Gfx9 { &modes[..] } else { &modes[..5] };
    let mode = modes[cursor.one_of(modes)? as usize];
    let next = |cursor: &mut Cursor, most| cursor.require(",").and_then(|()| cursor.up_to(most));
    let group = |cursor: &mut Cursor, sizes: &[&str]| {
        cursor.require(",").and_then(|()| cursor.one_of(sizes))
    };
    let sizes = ["1", "2", "4", "8", "16", "32"];
    let masks = |and: u32, or: u32, xor: u32| and | or << 5 | xor << 10;
    let raw = match mode {
        "QUAD_PERM" => {
            (0..4).try_fold(0x8000, |raw, lane| Ok(raw | next(cursor, 3)? << (2 * lane)))?
        }
        "SWAP" => masks(31, 0, 1 << group(cursor, &sizes[..5])?),
        "REVERSE" => masks(31, 0, (2 << group(cursor, &sizes[1..])?) - 1),
        "BROADCAST" => {
            let size = 2 << group(cursor, &sizes[1..])?;
            masks(32 - size, next(cursor, size - 1)?, 0)
        }
        "FFT" => 0xe000 | next(cursor, 31)?,
        "ROTATE" => 0xc000 | next(cursor, 1)? << 10 | next(cursor, 31)? << 5,
        _ => {
            cursor.require(",")?;
            let pattern = cursor.attempt(|cursor| {
                let pattern = cursor.eat("\"").then(|| cursor.word())?;
                (pattern.len() == 5
                    && pattern.chars().all(|c| "01pi".contains(c))
                    && cursor.eat("\""))
                .then_some(pattern)
            });
            let Some(pattern) = pattern else {
                return cursor.expected("five of 0, 1, p and i in quotes");
            };
            let bits = |symbols: &str| {
                pattern.chars().fold(0, |bits, c| bits << 1 | u32::from(symbols.contains(c)))
            };
            masks(bits("pi"), bits("1"), bits("i"))
        }
    };
    cursor.require(")").map(|()| raw)
}

/// The symbols leave out the parts of a format that have their default.
fn buffer_format(cursor: &mut Cursor, symbols: &Symbols) -> Parsed<u32> {
    const DEFAULTS: [&str; 3] = ["BUF_DATA_FORMAT_8", "BUF_NUM_FORMAT_UNORM", "BUF_FMT_8_UNORM"];
    let start = cursor.at;
    cursor.require("[")?;
    let mut parts = vec![cursor.word()];
    parts.extend(cursor.eat(",").then(|| cursor.word()));
    cursor.require("]")?;
    parts.retain(|part| !DEFAULTS.contains(part));
    parts.sort_unstable();
    let format = if parts.is_empty() { Some(1) } else { symbols.number(&parts.join(",")) };
    format.map_or_else(|| cursor.error_at(start, "this processor has no such buffer format"), Ok)
}

fn delay(cursor: &mut Cursor) -> Parsed<u32> {
    let (mut raw, mut open) = (0, DELAY_FIELDS.map(|(label, ..)| label));
    loop {
        let field = cursor.one_of(&open)? as usize;
        let (_, shift, _, names) = DELAY_FIELDS[field];
        open[field] = "";
        cursor.require("(")?;
        raw |= cursor.one_of(names)? << shift;
        cursor.require(")")?;
        if open == [""; 3] || !cursor.eat("|") {
            return Ok(raw);
        }
    }
}

fn hardware_register(cursor: &mut Cursor, symbols: &Symbols) -> Parsed<u32> {
    cursor.require("hwreg")?;
    cursor.require("(")?;
    // gfx12 put `WAVE_` into most names.
    let older_name =
        |cursor: &mut Cursor| symbols.number(&cursor.word().replacen("HW_REG_", "HW_REG_WAVE_", 1));
    let id = match cursor.attempt(older_name) {
        Some(id) => id,
        None if cursor.is_at_number() => cursor.up_to(63)?,
        None => symbol(cursor, symbols, "one of this processor's hardware registers")?,
    };
    let (mut offset, mut width) = (0, 32);
    if cursor.eat(",") {
        offset = cursor.up_to(31)?;
        cursor.require(",")?;
        width = cursor.integer(1, 32)? as u32;
    }
    cursor.require(")").map(|()| id | offset << 6 | (width - 1) << 11)
}

fn message(cursor: &mut Cursor, symbols: &Symbols, family: Family) -> Parsed<u32> {
    cursor.require("sendmsg")?;
    cursor.require("(")?;
    let start = cursor.at;
    let raw = if cursor.is_at_number() {
        let limits = if family >= Family::Gfx110 { [255, 0, 0] } else { [15, 7, 3] };
        let mut raw = cursor.up_to(limits[0])?;
        for (shift, most) in [(4, limits[1]), (8, limits[2])] {
            raw |= if cursor.eat(",") { cursor.up_to(most)? << shift } else { 0 };
        }
        raw
    } else {
        let parts: Vec<_> =
            std::iter::successors(Some(cursor.word()), |_| cursor.eat(",").then(|| cursor.word()))
                .collect();
        let name = parts.join(", ");
        match symbols.number(&name).or_else(|| symbols.number(&(name + ", 0"))) {
            Some(raw) => raw,
            None => return cursor.error_at(start, "this processor has no such message"),
        }
    };
    cursor.require(")").map(|()| raw)
}

fn index_mode(cursor: &mut Cursor) -> Parsed<u32> {
    cursor.require("gpr_idx")?;
    cursor.require("(")?;
    let mut raw = 0;
    while !cursor.eat(")") {
        raw |= 1 << cursor.one_of(&INDEX_MODES)?;
        cursor.eat(",");
    }
    Ok(raw)
}

fn version(cursor: &mut Cursor, symbols: &Symbols) -> Parsed<u32> {
    while cursor.eat("(") {}
    let mut raw = if cursor.is_at_number() {
        cursor.up_to(0xff)?
    } else {
        symbol(cursor, symbols, "a version")?
    };
    while cursor.eat("|") {
        raw |= VERSION_FLAGS[cursor.one_of(&VERSION_FLAGS.map(|(name, _)| name))? as usize].1;
        cursor.eat(")");
    }
    Ok(raw)
}
