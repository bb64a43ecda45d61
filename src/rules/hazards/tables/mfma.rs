//! Hazards of the matrix units of CDNA.

use super::terms::*;
use crate::rules::Rule;

const AGPRS: Registers = Registers::AGPRS;
const MFMA: Side = any(Class::MFMA);
const RESULT: Side = MFMA.writing(VECTORS);
const READS_C: Side = MFMA.reading(VECTORS).as_one_of(&[Src2]);
const READS_AB: Side = MFMA.reading(VECTORS).as_one_of(&[Src0, Src1, Index]);
const ACC_READ: Side = any(Class::ACC_READ);
const ACC_WRITE: Side = any(Class::ACC_WRITE);
const ACC_MOVES: Class = Class::ACC_READ.union(Class::ACC_WRITE);
const PLAIN_VALU: Side = VALU.but_not(Class::MFMA);
const MFMA_OR_ACC_WRITE: Side = any_of(&[Class::MFMA, Class::ACC_WRITE]);
const OVERWRITES: Side =
    any_of(&[Class::VALU, Class::VMEM, Class::DS]).but_not(Class::MFMA).writing(VECTORS);

#[rustfmt::skip]
pub(super) static ROWS: &[Hazard] = &[
    row(MFMA908_C, RESULT, READS_C, 2).needing(|pair| only_if(!pair.has_identical_operands(), 2)),
    row(MFMA908_AB, RESULT, READS_AB, 4),
    after_result(MFMA908_ACC_READ, ACC_READ.reading(AGPRS), 18).needing(|pair| exactly(by_size(pair, [4, 10, 18]))),
    after_result(MFMA908_ACC_WAW, ACC_WRITE.writing(AGPRS), 15).needing(|pair| exactly(by_size(pair, [1, 7, 15]))),
    row(MFMA908_ACC_WAR, READS_C, ACC_WRITE.writing(AGPRS), 13).needing(|pair| exactly(by_size(pair, [0, 5, 13]))),
    row(ACC_WRITE_USE, ACC_WRITE.writing(AGPRS), READS_C, 1),
    row(ACC_WRITE_USE, ACC_WRITE.writing(AGPRS), READS_AB, 3),
    row(ACC_WRITE_USE, ACC_WRITE.writing(AGPRS), ACC_READ.reading(AGPRS), 3),
    // LLVM takes the destination of a second write for a source.
    row(ACC_WRITE_USE, ACC_WRITE.writing(AGPRS), ACC_WRITE.writing(AGPRS), 3).warning(),
    row(ACC_READ_MEM, ACC_READ.writing(VGPRS), VMEM_OR_DS.reading(VGPRS), 2),
    row(VALU_ACC_MEM, PLAIN_VALU.but_not(ACC_MOVES).writing(VGPRS), VMEM_OR_DS.reading(VGPRS), 2)
        .only_across(ACC_MOVES),

    row(VALU_MFMA, PLAIN_VALU.writing(VGPRS), MFMA_OR_ACC_WRITE.reading(VGPRS), 2).on(GFX908),
    row(VALU_MFMA, PLAIN_VALU.but_not(Class::DOT).writing(VECTORS), MFMA.reading(VECTORS), 2).on(GFX90A.to(GFX94X)),
    row(EXEC_MFMA, VALU.writing(EXEC), MFMA_OR_ACC_WRITE, 4).on(GFX908).warning_once_rewritten(),
    row(EXEC_MFMA, VALU.writing(EXEC), MFMA, 4).on(GFX90A.to(GFX94X)).warning_once_rewritten(),
    row(DGEMM_FMA64, any(Class::DGEMM), any(Class::FMA_F64), 2),
    row(VALU_DGEMM_MEM, VALU.writing(VECTORS), VMEM_OR_DS.reading(VECTORS), 2).only_across(Class::DGEMM),

    row(MFMA_C_SAME, RESULT, READS_C, 18).needing(accumulate_whole),
    row(MFMA_C_OVERLAP_X, RESULT, READS_C, 18).needing(|pair| accumulate_part(pair, Unit::Xdl)),
    row(MFMA_C_OVERLAP_S, RESULT, READS_C, 18).needing(|pair| accumulate_part(pair, Unit::Single)),
    row(MFMA_C_OVERLAP_D, RESULT, READS_C, 18).needing(|pair| accumulate_part(pair, Unit::Double)),
    after_result(MFMA_AB, READS_AB, 20).needing(|pair| exactly(READ.after(pair))),
    after_result(MFMA_VALU_READ, PLAIN_VALU.reading(VECTORS), 20).needing(|pair| exactly(READ.after(pair))),
    after_result(MFMA_MEM_READ, MEMORY.reading(VECTORS), 20).needing(|pair| at_least_a_read(&MEMORY_READ, pair)),
    after_result(MFMA_WAW, OVERWRITES, 20).needing(|pair| at_least_a_read(&WRITE, pair)),
    row(MFMA_C_WAR, READS_C, OVERWRITES, 15).needing(|pair| exactly(WRITE_C.after(pair))).on(GFX94X),
    // The CDNA2 guide keeps a VALU away for longer than LLVM does.
    row(MFMA_C_WAR, READS_C, OVERWRITES, 19).on(GFX90A).needing(|pair| {
        let least = WRITE_C.after(pair);
        let is_listed = pair.producer.is(Class::XDL) && pair.consumer.is(Class::VALU);
        Needed { least, most: if is_listed { by_size(pair, [1, 11, 19]) } else { least } }
    }),
];

/// `consumer` needs the result to be complete. That later MFMAs wait for the unit is inferred from
/// the length of a pass: LLVM and the manuals count each as one wait state.
const fn after_result(rule: &'static Rule, consumer: Side, wait_states: u8) -> Hazard {
    row(rule, RESULT, consumer, wait_states).stalling(|pair| {
        pair.consumer.is(Class::MFMA) && Unit::of(pair.consumer) == Unit::of(pair.producer)
    })
}

/// Wait states by producer. Three values are for 2, 8 and 16 passes; four for 2, 4, 8 and 16.
struct Distances {
    gfx90a: [u8; 3],
    single: [u8; 3],
    gfx942: [u8; 4],
    gfx950: [u8; 4],
    double_4x4: u8,
    /// On gfx90a, gfx942 and gfx950.
    double_16x16: [u8; 3],
}

const fn distances(
    gfx90a: [u8; 3],
    single: [u8; 3],
    gfx942: [u8; 4],
    gfx950: [u8; 4],
    double_4x4: u8,
    double_16x16: [u8; 3],
) -> Distances {
    Distances { gfx90a, single, gfx942, gfx950, double_4x4, double_16x16 }
}

#[rustfmt::skip]
mod by_consumer {
    use super::{Distances, distances};
    //                                              gfx90a       single       gfx942          gfx950          4x4 16x16
    pub(super) const SAME_C: Distances      = distances([0, 0, 0],   [2, 0, 0],   [2, 0, 0, 0],   [2, 0, 0, 0],   4, [0, 0, 0]);
    pub(super) const XDL_C: Distances       = distances([2, 8, 16],  [0, 0, 0],   [3, 5, 9, 17],  [4, 6, 10, 18], 0, [0, 0, 0]);
    pub(super) const SINGLE_C: Distances    = distances([0, 0, 0],   [2, 8, 16],  [3, 5, 9, 17],  [3, 6, 10, 18], 4, [0, 9, 17]);
    pub(super) const DOUBLE_C: Distances    = distances([3, 9, 17],  [2, 8, 16],  [3, 5, 9, 17],  [3, 6, 10, 18], 4, [9, 9, 17]);
    pub(super) const READ: Distances        = distances([5, 11, 19], [4, 10, 18], [5, 7, 11, 19], [5, 8, 12, 20], 6, [11, 11, 19]);
    pub(super) const MEMORY_READ: Distances = distances([5, 11, 19], [4, 10, 18], [5, 7, 11, 19], [5, 8, 12, 20], 9, [18, 18, 18]);
    pub(super) const WRITE: Distances       = distances([5, 11, 19], [4, 10, 18], [5, 7, 11, 19], [5, 8, 12, 20], 6, [11, 11, 11]);
    pub(super) const WRITE_C: Distances     = distances([1, 7, 15],  [0, 0, 0],   [1, 3, 7, 15],  [1, 3, 7, 15],  0, [0, 0, 0]);
}
use by_consumer::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Xdl,
    /// From gfx942, an MFMA with 32-bit float inputs.
    Single,
    Double,
}

impl Unit {
    fn of(inst: &Inst) -> Self {
        match inst.is(Class::DGEMM) {
            true => Self::Double,
            false if inst.is(Class::XDL) => Self::Xdl,
            false => Self::Single,
        }
    }

    /// What an MFMA on this unit needs before it accumulates part of another's result.
    fn overlapping_c(self) -> &'static Distances {
        match self {
            Self::Xdl => &XDL_C,
            Self::Single => &SINGLE_C,
            Self::Double => &DOUBLE_C,
        }
    }
}

impl Distances {
    /// A generic target takes the newest member's, which are the longest.
    fn after(&self, pair: &Pair<'_>) -> u8 {
        let generation =
            [GFX90A, GFX942, GFX950].iter().rposition(|it| it.meets(pair.targets)).unwrap_or(0);
        let passes = pair.producer.passes;
        let by_passes = |distances: [u8; 4]| distances[(passes.clamp(2, 16).ilog2() - 1) as usize];
        match (Unit::of(pair.producer), generation) {
            (Unit::Double, _) if passes <= 4 => self.double_4x4,
            (Unit::Double, _) => self.double_16x16[generation],
            (_, 0) => by_size(pair, self.gfx90a),
            (Unit::Single, _) => by_size(pair, self.single),
            (Unit::Xdl, 1) => by_passes(self.gfx942),
            (Unit::Xdl, _) => by_passes(self.gfx950),
        }
    }
}

fn by_size(pair: &Pair<'_>, [small, medium, large]: [u8; 3]) -> u8 {
    match pair.producer.passes {
        ..=2 => small,
        3..=8 => medium,
        _ => large,
    }
}

fn accumulate_whole(pair: &Pair<'_>) -> Needed {
    if !pair.has_identical_operands() {
        return exactly(0);
    }
    // The manuals forward the accumulator only between MFMAs of as many passes, and LLVM after
    // release 22 only within one opcode.
    let unforwarded = match overlapping(pair) {
        _ if !pair.targets.meets(GFX94X) => 0,
        needed if pair.producer.passes != pair.consumer.passes => needed.most,
        needed if !pair.has_one_opcode() => needed.least,
        _ => 0,
    };
    let least = SAME_C.after(pair);
    Needed { least, most: least.max(unforwarded) }
}

fn accumulate_part(pair: &Pair<'_>, unit: Unit) -> Needed {
    let applies = !pair.has_identical_operands() && Unit::of(pair.consumer) == unit;
    if applies { overlapping(pair) } else { exactly(0) }
}

/// What an MFMA needs before it accumulates a result that is not forwarded to it.
fn overlapping(pair: &Pair<'_>) -> Needed {
    let units = [pair.producer, pair.consumer].map(Unit::of);
    let least = units[1].overlapping_c().after(pair);
    // Only the CDNA3 guide makes the XDL unit wait for a 32-bit float MFMA.
    let is_listed = units == [Unit::Single, Unit::Xdl] && pair.targets.meets(GFX942);
    Needed { least, most: if is_listed { pair.producer.passes } else { least } }
}

/// On gfx950 LLVM lets some uses of a 64-bit result come before a VALU may read it, which looks
/// like an oversight.
fn at_least_a_read(distances: &Distances, pair: &Pair<'_>) -> Needed {
    let least = distances.after(pair);
    Needed { least, most: least.max(READ.after(pair)) }
}
