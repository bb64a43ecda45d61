//! Code as a sequence of instructions and data, without control flow.

use std::ops::Range;

use wavemend_decoder::{Class, Instruction, Isa, Operand, Operation, Role, Shape};

use super::image::Image;

/// An instruction, an undecodable word, or a piece of declared data.
#[derive(Clone, Copy)]
pub(super) struct Unit<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    /// `None` for data.
    shape: Option<Shape>,
    pub operation: Operation,
    /// Whether it is a branch, a jump or a call.
    pub is_branch: bool,
}

pub(super) fn decode<'a>(image: &Image<'a>, isa: Isa, addresses: Range<u64>) -> Vec<Unit<'a>> {
    let mut rest = image.bytes_at(addresses.start);
    rest = &rest[..rest.len().min(addresses.end.saturating_sub(addresses.start) as usize)];
    let data = &image.data_in_code;
    let mut data = data[data.partition_point(|it| it.end <= addresses.start)..].iter().peekable();
    let mut units = Vec::with_capacity(rest.len() / 4);
    let mut address = addresses.start;
    while !rest.is_empty() {
        let length_to = |end: u64| rest.len().min(end.saturating_sub(address) as usize);
        let code_length = data.peek().map_or(rest.len(), |data| length_to(data.start));
        let data_length = data.next().map_or(0, |data| length_to(data.end)).max(code_length);
        let (mut code, opaque) = rest[..data_length].split_at(code_length);
        while !code.is_empty() {
            let unit = Unit::decode(isa, address, code);
            (address, code) = (unit.end(), &code[unit.bytes.len()..]);
            units.push(unit);
        }
        units.extend((!opaque.is_empty()).then(|| Unit::opaque(address, opaque)));
        (address, rest) = (address + opaque.len() as u64, &rest[data_length..]);
    }
    units
}

impl<'a> Unit<'a> {
    fn opaque(address: u64, bytes: &'a [u8]) -> Self {
        Self { address, bytes, shape: None, operation: Operation::Other, is_branch: false }
    }

    /// Zeros would decode, but are padding. After data of an odd size they restore the alignment.
    #[inline(always)]
    pub(super) fn decode(isa: Isa, address: u64, bytes: &'a [u8]) -> Self {
        let word = &bytes[..bytes.len().min(4 - address as usize % 4)];
        let decoded = (word.len() == 4 && word != [0; 4]).then(|| isa.skim(bytes).ok()).flatten();
        let Some(shape) = decoded else { return Self::opaque(address, word) };
        let (bytes, operation) = (&bytes[..shape.size()], shape.operation());
        let is_branch = shape.class().intersects(Class::BRANCH);
        Self { address, bytes, shape: Some(shape), operation, is_branch }
    }

    pub(super) fn is_instruction(&self) -> bool {
        self.shape.is_some()
    }

    pub(super) fn instruction(&self) -> Option<Instruction> {
        Some(self.shape?.instruction(self.bytes))
    }

    pub(super) fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    pub(super) fn is(&self, class: Class) -> bool {
        self.shape.is_some_and(|shape| shape.class().intersects(class))
    }

    pub(super) fn branch_target(&self) -> Option<u64> {
        let offset = self.shape.filter(|_| self.is_branch)?.branch_offset()?;
        Some(self.end().wrapping_add_signed(offset.into()))
    }

    pub(super) fn runs_on(&self) -> bool {
        !matches!(self.operation, Operation::Branch | Operation::End | Operation::SetPc)
    }

    /// Whether assemblers and linkers put such a thing between functions.
    pub(super) fn is_padding(&self) -> bool {
        match self.shape {
            Some(_) => self.operation == Operation::CodeEnd || self.is(Class::NOP),
            None => self.bytes.len() <= 4 && self.bytes.iter().all(|&byte| byte == 0),
        }
    }

    pub(super) fn is_hint(&self) -> bool {
        matches!(self.operation, Operation::Clause | Operation::DelayAlu)
    }

    /// Whether it only decides when the next instruction runs, or where that is.
    pub(super) fn is_filler(&self) -> bool {
        self.is_hint()
            || self.operation == Operation::Branch
            || self.is(Class::WAIT | Class::DEPCTR | Class::NOP | Class::V_NOP)
    }

    /// Whether adding it changes no value: some hazards are ended by a move that does nothing.
    pub(super) fn is_idle(&self) -> bool {
        let moves_nothing = self.instruction().is_some_and(|it| {
            let written = it.operand(Role::Dst);
            written == it.operand(Role::Src0) || written == Some(Operand::Other)
        });
        self.operation == Operation::Move && moves_nothing || self.is(Class::SCALAR_WRITEBACK)
    }

    /// For a message.
    pub(super) fn text(&self) -> String {
        match self.instruction() {
            Some(instruction) => format!("`{instruction}`"),
            None => format!("{} bytes of data", self.bytes.len()),
        }
    }
}

/// How many `s_clause` cover something that a clause cannot hold.
pub(super) fn unsound_clauses(units: &[Unit<'_>]) -> usize {
    let kind = |unit: &Unit<'_>| {
        let kinds = Class::VMEM | Class::SMEM | Class::DS | Class::VALU;
        unit.shape.map_or(Class::empty(), |shape| shape.class() & kinds)
    };
    let is_unsound = |&(at, clause): &(usize, &Unit<'_>)| {
        let length = clause.shape.and_then(Shape::immediate).map_or(0, |it| (it & 63) + 1);
        let covered = units[at + 1..].iter().take(length.into());
        let mut kinds = covered.filter(|it| !it.is(Class::NOP) && !it.is_hint()).map(kind);
        kinds.next().is_some_and(|first| first.is_empty() || kinds.any(|it| !it.intersects(first)))
    };
    let clauses = units.iter().enumerate().filter(|(_, it)| it.operation == Operation::Clause);
    clauses.filter(is_unsound).count()
}
