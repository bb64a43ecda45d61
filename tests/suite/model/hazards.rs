//! Hazards between two instructions: a clock starts at the producer and runs along every path.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use wavemend_decoder::Family::{self, *};
use wavemend_decoder::Role::{Data, Index, Mask, Src0, Src1, Src2};
use wavemend_decoder::{
    Access, Class, Counter, Half, Operand, Operation, Processor, Registers, Role,
};

use super::code::{Function, Step, VECTORS};
use super::{Breaches, Grade, matrix};

const SCALARS: Registers = Registers::SCALARS;
const EXEC: Registers = Registers::EXEC;
const MEMORY: Class = Class::VMEM.union(Class::DS);
const LANE_READ: Class = Class::READLANE.union(Class::READFIRSTLANE);
/// More than any rule needs.
const FOREVER: u32 = 100;

/// Which rule a pair of instructions falls under, and how far the clock must run between them.
pub(super) struct Need {
    rule: &'static str,
    distance: u32,
    grade: Grade,
    clock: fn(&Step) -> u32,
}

/// The needs of one pair.
pub(super) struct Needs {
    pub processor: Processor,
    list: Vec<Need>,
}

impl Needs {
    pub(super) fn add(
        &mut self,
        rule: &'static str,
        families: RangeInclusive<Family>,
        distance: u32,
        applies: bool,
    ) -> &mut Need {
        let distance =
            if applies && families.contains(&self.processor.family()) { distance } else { 0 };
        self.list.push(Need { rule, distance, grade: Grade::Certain, clock: wait_states });
        self.list.last_mut().unwrap()
    }
}

impl Need {
    /// Some source does without it.
    pub(super) fn disputed_if(&mut self, is_disputed: bool) -> &mut Self {
        self.grade = if is_disputed { Grade::Strict } else { self.grade };
        self
    }

    fn counted_in(&mut self, clock: fn(&Step) -> u32) -> &mut Self {
        self.clock = clock;
        self
    }
}

fn wait_states(step: &Step) -> u32 {
    if step.is(Class::NOP) { u32::from(step.instruction.immediate().unwrap()) + 1 } else { 1 }
}

fn valus(step: &Step) -> u32 {
    step.is(Class::VALU).into()
}

fn ended_if(is_over: bool) -> u32 {
    if is_over { FOREVER } else { 0 }
}

pub(super) fn settles_valus(step: &Step) -> bool {
    step.is(MEMORY | Class::EXPORT) || step.drains(Counter::VaVdst)
}

fn drains_everything(step: &Step) -> bool {
    [Counter::Vm, Counter::Exp, Counter::Lgkm].into_iter().all(|it| step.drains(it))
}

fn gcn(p: &Step, c: &Step, needs: &mut Needs) {
    let feeds = |file| p.writes_any(c.operands(), file);
    let is_old = p.family <= Gfx7;
    if p.is(Class::VALU) {
        let selects_lane =
            c.is(Class::READLANE | Class::WRITELANE) && p.writes_any(c.inputs(&[Src1]), SCALARS);
        needs.add("valu-sgpr-smem", Gfx6..=Gfx6, 4, c.is(Class::SMEM) && feeds(SCALARS));
        needs
            .add("valu-sgpr-vmem", Gfx6..=Gfx950, 5, c.is(Class::VMEM) && feeds(SCALARS))
            .disputed_if(is_old);
        let through_m0 = c.is(Class::LDS_DMA) && p.writes(Registers::M0);
        needs.add("valu-sgpr-vmem", Gfx8..=Gfx950, 5, through_m0);
        needs
            .add(
                "valu-sgpr-vmem",
                Gfx8..=Gfx950,
                5,
                c.is(Class::VMEM) && c.reads(EXEC) && p.writes(EXEC),
            )
            .disputed_if(true);
        needs.add(
            "valu-vcc-div-fmas",
            Gfx6..=Gfx950,
            4,
            c.is(Class::DIV_FMAS) && p.writes(Registers::VCC),
        );
        needs.add("valu-sgpr-lane-select", Gfx6..=Gfx950, 4, selects_lane);
        needs.add(
            "vgpr-dpp",
            Gfx8..=Gfx950,
            2,
            c.is(Class::DPP) && p.writes_any(c.inputs(&[Src0]), VECTORS),
        );
        needs.add("exec-dpp", Gfx8..=Gfx950, 5, c.is(Class::DPP) && p.writes(EXEC));
        needs.add(
            "vgpr-permlane",
            Gfx950..=Gfx950,
            2,
            c.is(Class::PERMLANE) && p.writes_any(c.sources().chain(c.results()), VECTORS),
        );
        needs.add(
            "cmpx-permlane-950",
            Gfx950..=Gfx950,
            4,
            c.is(Class::PERMLANE) && p.is(Class::CMPX),
        );
    }
    let touches = || p.writes_any(c.sources().chain(c.results()), VECTORS);
    needs.add("vgpr-dpp", Gfx8..=Gfx950, 2, c.is(Class::DPP) && touches()).disputed_if(true);
    if p.is(Class::VALU) && c.is(Class::VALU) {
        let is_data = p.writes_any(c.inputs(&[Src0, Src1, Src2]), SCALARS);
        needs.add(
            "trans-forward",
            Gfx942..=Gfx950,
            1,
            p.is(Class::TRANS) && !c.is(Class::TRANS) && feeds(VECTORS),
        );
        let stays_in_place = p.is(Class::SDWA)
            && ["dst_sel:BYTE_0", "dst_sel:WORD_0"]
                .iter()
                .any(|it| p.instruction.to_string().contains(it));
        needs
            .add("dst-sel-forward", Gfx942..=Gfx950, 1, p.is(Class::PARTIAL_DST) && touches())
            .disputed_if(stays_in_place);
        needs
            .add(
                "valu-sgpr-valu",
                Gfx942..=Gfx950,
                2,
                is_data || p.writes_any(c.inputs(&[Mask]), SCALARS),
            )
            .disputed_if(!is_data);
        needs
            .add(
                "valu-sgpr-valu",
                Gfx942..=Gfx950,
                2,
                c.is(Class::DIV_FMAS) && p.writes(Registers::VCC),
            )
            .disputed_if(true);
        needs.add("vgpr-readlane", Gfx942..=Gfx950, 1, c.is(LANE_READ) && feeds(VECTORS));
        needs.add(
            "exec-lane-op",
            Gfx942..=Gfx950,
            4,
            c.is(LANE_READ | Class::WRITELANE) && p.writes(EXEC),
        );
    }
    if p.is(Class::DOT) && c.is(Class::VALU | MEMORY) {
        let is_same = p.instruction.mnemonic() == c.instruction.mnemonic();
        let conflicts =
            if is_same { p.writes_any(c.inputs(&[Src0, Src1]), VECTORS) } else { touches() };
        needs.add("dot-result", Gfx90a..=Gfx950, 3, conflicts).disputed_if(c.is(Class::MFMA));
    }
    if p.is(Class::SALU) {
        let m0 = p.writes(Registers::M0);
        let through_m0 =
            c.is(Class::LDS_DMA | Class::ADDTID | Class::INTERP) || c.reads(Registers::LDS_DIRECT);
        needs
            .add("salu-sgpr-sbuffer", Gfx6..=Gfx6, 4, c.is(Class::SCALAR_BUFFER) && feeds(SCALARS))
            .disputed_if(!p.writes_any(c.inputs(&[Role::Base]), SCALARS));
        needs
            .add(
                "m0-message",
                Gfx6..=Gfx950,
                1,
                m0 && c.is(Class::MESSAGE | Class::TRACE | Class::GDS),
            )
            .disputed_if(is_old);
        needs.add(
            "m0-movrel",
            Gfx9..=Gfx950,
            1,
            m0 && c.class.contains(Class::MOVREL | Class::SALU),
        );
        needs
            .add("m0-lds", Gfx9..=Gfx950, 1, m0 && through_m0)
            .disputed_if(c.instruction.mnemonic().starts_with("buffer_load"));
    }
    if p.is(Class::SETREG) && p.hardware_register() == c.hardware_register() {
        needs.add("setreg-getreg", Gfx6..=Gfx950, 2, c.is(Class::GETREG));
        needs.add("setreg-setreg", Gfx6..=Gfx950, 1, c.is(Class::SETREG));
        needs.add("setreg-setreg", Gfx6..=Gfx950, 2, c.is(Class::SETREG)).disputed_if(is_old);
    }
    let data = p.inputs(&[Data]).filter(|it| it.count() > 2);
    if p.is(Class::VMEM) && !p.is(Class::IMAGE) && c.is(Class::VALU) && c.writes_any(data, VECTORS)
    {
        let has_soffset = p.is(Class::BUFFER)
            && matches!(p.instruction.operand(Role::Offset), Some(Operand::Registers(_)));
        needs.add("wide-store-data", Gfx7..=Gfx90a, 1, !has_soffset);
        needs.add("wide-store-data", Gfx942..=Gfx950, 2, !has_soffset);
        needs.add("wide-store-soffset", Gfx942..=Gfx950, 1, has_soffset);
    }
}

fn rdna1(p: &Step, c: &Step, needs: &mut Needs) {
    let named = c.accesses.iter().filter(|it| it.is_write && it.role != Role::Implicit);
    let overwrites = named.map(|it| it.registers).any(|it| it.overlaps(SCALARS) && p.reads(it));
    needs
        .add(
            "vmem-sgpr-war",
            Gfx101..=Gfx101,
            1,
            p.is(MEMORY) && c.is(Class::SALU | Class::SMEM) && overwrites,
        )
        .counted_in(|it| {
            ended_if(it.is(Class::VALU) || it.drains(Counter::VmVsrc) || drains_everything(it))
        });
    needs
        .add(
            "smem-sgpr-war",
            Gfx101..=Gfx101,
            1,
            p.is(Class::SMEM) && c.is(Class::VALU) && c.writes_any(p.sources(), SCALARS),
        )
        .counted_in(|it| {
            ended_if(
                it.drains(Counter::Lgkm) || it.is(Class::SALU) && !it.is(Class::SOPP | Class::WAIT),
            )
        });
    needs
        .add(
            "exec-war",
            Gfx101..=Gfx101,
            1,
            !p.is(Class::VALU) && p.reads(EXEC) && c.is(Class::VALU) && c.writes(EXEC),
        )
        .counted_in(|it| {
            ended_if(it.drains(Counter::SaSdst) || it.is(Class::VALU) && it.writes(SCALARS))
        })
        .disputed_if(!p.is(Class::SALU) || p.is(Class::BRANCH));
    needs
        .add(
            "fp-atomic-denorm",
            Gfx101..=Gfx103,
            3,
            p.is(Class::VMEM) && p.is(Class::FLOAT_ATOMIC) && c.does(Operation::DenormMode),
        )
        .counted_in(|it| ended_if(it.is(Class::VALU | Class::WAIT)) + wait_states(it));
}

fn rdna(p: &Step, c: &Step, needs: &mut Needs) {
    if p.is(Class::CMPX) && c.is(Class::PERMLANE) {
        let real_valus = |it: &Step| u32::from(it.is(Class::VALU) && !it.is(Class::V_NOP));
        needs.add("cmpx-permlane", Gfx101..=Gfx101, 1, true).counted_in(real_valus);
        needs.add("cmpx-permlane", Gfx110..=Gfx125, 1, true).counted_in(valus);
        needs
            .add("cmpx-permlane", Gfx110..=Gfx125, 1, true)
            .counted_in(real_valus)
            .disputed_if(true);
    }
    if p.is(Class::TRANS) && c.is(Class::VALU) {
        let feeds = p.writes_any(c.operands(), VECTORS);
        let conflicts = !c.is(Class::TRANS) && (feeds || c.writes_any(p.operands(), VECTORS));
        needs
            .add("trans-coexec", Gfx125..=Gfx125, 1, conflicts && !is_by_halves(p, c))
            .counted_in(valus);
    }
    if p.is(Class::WMMA) && c.is(Class::VALU) {
        let multiplies = c.is(Class::WMMA) && p.writes_any(c.inputs(&[Src0, Src1, Index]), VECTORS);
        let touches = p.writes_any(c.sources().chain(c.results()), VECTORS);
        let conflicts = !c.is(Class::WMMA)
            && (touches || c.writes_any(p.inputs(&[Src0, Src1, Index]), VECTORS));
        let overlap = matrix::wmma_overlap(p, needs.processor.name() == "gfx1251");
        needs.add("wmma-ab", Gfx110..=Gfx125, 1, multiplies).counted_in(valus);
        needs.add("wmma-coexec-valu", Gfx125..=Gfx125, overlap, conflicts).counted_in(valus);
        needs
            .add("wmma-coexec-wmma", Gfx125..=Gfx125, overlap + 1, multiplies && overlap > 0)
            .counted_in(valus);
    }
}

/// Whether the two use only different halves of the VGPRs that they share.
pub(super) fn is_by_halves(p: &Step, c: &Step) -> bool {
    let vectors = |step: &Step| {
        let keeps_half = step.accesses.iter().any(|it| it.half != Half::Whole);
        let is_used = move |it: &Access| {
            it.registers.overlaps(VECTORS) && !(keeps_half && it.role == Role::Kept)
        };
        step.accesses.clone().into_iter().filter(is_used)
    };
    vectors(p).all(|a| {
        let mut shared =
            vectors(c).filter(|b| a.is_write != b.is_write && a.registers.overlaps(b.registers));
        shared.all(|b| a.half != b.half && a.half != Half::Whole && b.half != Half::Whole)
    })
}

fn needs(processor: Processor, producer: &Step, consumer: &Step) -> Vec<Need> {
    let mut needs = Needs { processor, list: Vec::new() };
    let tables: &[fn(&Step, &Step, &mut Needs)] = match producer.family {
        family if family < Gfx908 => &[gcn],
        family if family < Gfx101 => &[gcn, matrix::mfma],
        _ => &[rdna1, rdna],
    };
    tables.iter().for_each(|table| table(producer, consumer, &mut needs));
    needs.list.retain(|need| need.distance > 0);
    needs.list
}

/// Time on a clock that reaches 20 when no rule can still apply to `producer`.
fn tick(producer: &Step, step: &Step) -> u32 {
    match producer.family {
        family if family < Gfx101 => {
            wait_states(step) * if producer.is(Class::MFMA) { 1 } else { 4 }
        }
        // Nothing but a VALU that writes an SGPR is sure to end exec-war, nor an SALU smem-sgpr-war.
        Gfx101 if !producer.is(Class::VALU) => {
            let ends_scalar = step.is(Class::SALU) && !step.is(Class::SOPP | Class::WAIT);
            let ends_exec = step.is(Class::VALU) && step.writes(SCALARS);
            ended_if(if producer.is(Class::SMEM) {
                ends_scalar
            } else {
                ends_exec || !producer.reads(EXEC)
            })
        }
        _ if producer.is(Class::WMMA | Class::CMPX | Class::TRANS | Class::FLOAT_ATOMIC) => {
            valus(step)
        }
        _ => FOREVER,
    }
}

pub(super) fn check(function: &Function, breaches: &mut Breaches) {
    for (_, producer) in function.reachable() {
        // First find the steps nearby, and then time each pair that needs something.
        let mut nearby = BTreeSet::new();
        function.walk(&producer.successors, 0, |at, step, time| {
            nearby.insert(at);
            Some(time + tick(producer, step)).filter(|&time| time < 20 && !step.is_call())
        });
        for consumer in nearby.into_iter().filter(|_| !producer.is_call()) {
            for need in needs(function.processor, producer, &function.steps[consumer]) {
                function.walk(
                    &producer.successors,
                    (0, need.grade, matrix::Unit::running(producer)),
                    |at, step, (time, mut grade, unit)| {
                        if at == consumer {
                            let is_covered = unit.covers(need.rule, need.distance);
                            let most = if is_covered { Grade::Strict } else { Grade::Certain };
                            breaches.add(need.rule, step, grade.min(most));
                        }
                        // Sources differ on whether a result that is overwritten can still do harm.
                        if producer.writes_any(step.results(), Registers::ALL)
                            && step.family < Gfx101
                        {
                            grade = grade.min(Grade::Moot);
                        }
                        // ACO lets a wait for the producer's own counter end vmem-sgpr-war.
                        if step.is(Class::WAIT) && need.rule == "vmem-sgpr-war" {
                            grade = grade.min(Grade::Moot);
                        }
                        let time = time + (need.clock)(step);
                        let unit = unit.after(producer, step, wait_states(step));
                        (time < need.distance && !step.is_call()).then_some((time, grade, unit))
                    },
                );
            }
        }
    }
}
