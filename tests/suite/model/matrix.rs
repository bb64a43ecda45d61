//! The distances that matrix instructions need.

use wavemend_decoder::Family::*;
use wavemend_decoder::Role::{Index, Src0, Src1, Src2};
use wavemend_decoder::{Class, Field, Registers};

use super::code::{Step, VECTORS};
use super::hazards::Needs;

const MEMORY: Class = Class::VMEM.union(Class::DS).union(Class::EXPORT);

/// The matrix unit that a producer runs on, where an MFMA waits for the passes of the one before.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub(super) struct Unit {
    passes_left: u32,
    /// Wait states since the producer, those spent waiting for the unit included.
    time: u32,
}

impl Unit {
    pub(super) fn running(producer: &Step) -> Self {
        Self { passes_left: producer.passes.saturating_sub(1), time: 0 }
    }

    pub(super) fn after(self, producer: &Step, step: &Step, states: u32) -> Self {
        let kind = |it: &Step| it.class & (Class::MFMA | Class::XDL | Class::DGEMM);
        if !producer.is(Class::MFMA) {
            self
        } else if kind(step) == kind(producer) {
            Self { time: self.time + self.passes_left + 1, ..Self::running(step) }
        } else {
            Self { passes_left: self.passes_left.saturating_sub(states), time: self.time + states }
        }
    }

    pub(super) fn covers(self, rule: &str, distance: u32) -> bool {
        let awaits_result = rule.ends_with("-read") || rule.ends_with("-waw") || rule == "mfma-ab";
        awaits_result && self.time >= distance
    }
}

pub(super) fn mfma(p: &Step, c: &Step, needs: &mut Needs) {
    let is_first = p.family == Gfx908;
    if p.is(Class::VALU) && (c.is(Class::MFMA) || is_first && c.is(Class::ACC_WRITE)) {
        let file = if is_first { Registers::VGPRS } else { Registers::ALL };
        let is_exempt = p.is(Class::MFMA) || p.is(Class::DOT) && !is_first;
        needs.add("valu-mfma", Gfx908..=Gfx950, 2, !is_exempt && p.writes_any(c.operands(), file));
        needs.add("exec-mfma", Gfx908..=Gfx950, 4, p.writes(Registers::EXEC));
    }
    if is_first {
        cdna1(p, c, needs);
    } else if p.is(Class::MFMA) {
        cdna(p, c, needs);
    }
}

fn cdna1(p: &Step, c: &Step, needs: &mut Needs) {
    let mut add = |rule, distance, applies| _ = needs.add(rule, Gfx908..=Gfx908, distance, applies);
    let feeds = |class, roles: &[_]| c.is(class) && p.writes_any(c.inputs(roles), VECTORS);
    if p.is(Class::MFMA) {
        let is_chain = p.results().next() == c.inputs(&[Src2]).next();
        let overwrites = c.is(Class::ACC_WRITE);
        add("mfma908-c", 2, feeds(Class::MFMA, &[Src2]) && !is_chain);
        add("mfma908-ab", 4, feeds(Class::MFMA, &[Src0, Src1]));
        add("mfma908-acc-read", p.passes + 2, feeds(Class::ACC_READ, &[Src0]));
        add("mfma908-acc-waw", p.passes - 1, overwrites && c.writes_any(p.results(), VECTORS));
        add(
            "mfma908-acc-war",
            p.passes.saturating_sub(3),
            overwrites && c.writes_any(p.inputs(&[Src2]), VECTORS),
        );
    }
    if p.is(Class::ACC_WRITE) {
        add("acc-write-use", 1, feeds(Class::MFMA, &[Src2]));
        add("acc-write-use", 3, feeds(Class::MFMA | Class::ACC_READ, &[Src0, Src1]));
    }
    add(
        "acc-read-mem",
        2,
        p.is(Class::ACC_READ) && c.is(MEMORY) && p.writes_any(c.operands(), VECTORS),
    );
}

fn cdna(p: &Step, c: &Step, needs: &mut Needs) {
    manuals(p, c, needs);
    let mut add = |rule, distance, applies| _ = needs.add(rule, Gfx90a..=Gfx950, distance, applies);
    let (passes, is_double, is_xdl) = (p.passes, p.is(Class::DGEMM), p.is(Class::XDL));
    let slower = u32::from(p.family == Gfx950 && passes > 2);
    let result = match () {
        _ if is_double && passes == 4 => 6,
        _ if is_xdl => passes + 3 + slower,
        _ if is_double => passes + 3,
        _ => passes + 2,
    };
    let feeds = |roles: &[_]| p.writes_any(c.inputs(roles), VECTORS);
    if !c.is(Class::MFMA) {
        let (reads, is_long) = (p.writes_any(c.operands(), VECTORS), is_double && passes > 4);
        let stored = if is_long {
            18
        } else if is_double {
            9
        } else {
            result
        };
        add("mfma-valu-read", result, reads && c.is(Class::VALU));
        add("mfma-mem-read", stored, reads && c.is(MEMORY));
        add("mfma-waw", if is_long { 11 } else { result }, c.writes_any(p.results(), VECTORS));
        add("mfma-c-war", passes - 1, is_xdl && c.writes_any(p.inputs(&[Src2]), VECTORS));
        add("dgemm-fma64", 2, is_double && c.is(Class::FMA_F64));
        return;
    }
    add("mfma-ab", result, feeds(&[Src0, Src1, Index]));
    if p.results().next() == c.inputs(&[Src2]).next() {
        add("mfma-c-same", 4, is_double && passes == 4 && c.is(Class::DGEMM));
        add("mfma-c-same", 2, p.family >= Gfx942 && passes == 2);
    } else if c.is(Class::XDL) {
        let extra = [Gfx942, Gfx950].iter().filter(|&&it| p.family >= it).count() as u32;
        add("mfma-c-overlap-x", passes + extra, is_xdl && feeds(&[Src2]));
    } else {
        let rule = if c.is(Class::DGEMM) { "mfma-c-overlap-d" } else { "mfma-c-overlap-s" };
        let extra = if is_xdl { 1 + slower } else { u32::from(is_double && passes > 4) };
        add(rule, passes + extra, feeds(&[Src2]));
    }
}

/// The rows of the CDNA2 and CDNA3 guides that ask for more than LLVM gives.
fn manuals(p: &Step, c: &Step, needs: &mut Needs) {
    let overwrites_c = p.is(Class::XDL)
        && c.is(Class::VALU)
        && !c.is(Class::MFMA)
        && c.writes_any(p.inputs(&[Src2]), VECTORS);
    needs
        .add("mfma-c-war", Gfx90a..=Gfx90a, p.passes + 3, overwrites_c && p.passes > 2)
        .disputed_if(true);

    let is_same = p.results().next() == c.inputs(&[Src2]).next();
    let is_unforwarded = c.is(Class::XDL)
        && p.writes_any(c.inputs(&[Src2]), VECTORS)
        && !(is_same && p.passes == c.passes);
    let rule = if is_same { "mfma-c-same" } else { "mfma-c-overlap-x" };
    let is_sgemm = !p.is(Class::XDL | Class::DGEMM);
    needs.add(rule, Gfx942..=Gfx942, p.passes, is_unforwarded && is_sgemm).disputed_if(true);
    let distance = p.passes + if p.family == Gfx950 { 2 } else { 1 };
    needs
        .add(rule, Gfx942..=Gfx950, distance, is_unforwarded && is_same && p.is(Class::XDL))
        .disputed_if(true);
}

/// The least that any source gives for how many VALUs a gfx12.5 WMMA runs beside.
pub(super) fn wmma_overlap(step: &Step, is_gfx1251: bool) -> u32 {
    let has = |part| step.instruction.mnemonic().contains(part);
    let is_f4 = |field| step.instruction.field(field) == Some(4);
    match () {
        _ if has("16x16x4_f32") => 0,
        _ if is_gfx1251 => {
            let is_all_f4 = is_f4(Field::MatrixAFormat) && is_f4(Field::MatrixBFormat);
            let is_deep = has("x128") && !step.is(Class::SPARSE) && !is_all_f4;
            if is_deep || has("iu8") { 16 } else { 8 }
        }
        _ if step.is(Class::SPARSE) => {
            if has("iu8") {
                4
            } else {
                2
            }
        }
        _ if has("iu8") => 8,
        _ if has("16x16x64") || is_f4(Field::MatrixAFormat) && is_f4(Field::MatrixBFormat) => 1,
        _ if has("x128") => 3,
        _ => 4,
    }
}
