//! Compares an instruction's effects with LLVM's.

use std::collections::BTreeSet;

use wavemend_decoder::{Class, Family, Field, Instruction, Registers, Role, WaveSize};
use wavemend_tablegen::llvm::Answer;

/// Whether it is written, and its number.
type Uses = BTreeSet<(bool, usize)>;

/// The registers behind one of LLVM's names. Those that effects leave out give none.
fn numbers(name: &str, family: Family) -> Vec<usize> {
    let name = name
        .trim_end_matches("_gfx9plus")
        .trim_end_matches("_gfxpre11")
        .trim_end_matches("_gfx11plus");
    let name = name.trim_end_matches("_vi").trim_end_matches("_ci");
    let first_ttmp = if family < Family::Gfx9 { 112 } else { 108 };
    let files = [("SGPR", 0), ("TTMP", first_ttmp), ("VGPR", 256), ("AGPR", 1280)];
    let numbered = |part: &str| {
        files
            .iter()
            .find_map(|(file, base)| Some(base + part.strip_prefix(file)?.parse::<usize>().ok()?))
    };
    let run: Vec<_> = name.split('_').filter_map(numbered).collect();
    let flat_scratch = if family == Family::Gfx7 { 104 } else { 102 };
    let pairs = [
        ("VCC", 106),
        ("EXEC", 126),
        ("FLAT_SCR", flat_scratch),
        ("XNACK_MASK", 104),
        ("TBA", 108),
        ("TMA", 110),
    ];
    let singles = [
        ("M0", 124),
        ("SCC", 253),
        ("SRC_FLAT_SCRATCH_BASE_LO", 230),
        ("SRC_FLAT_SCRATCH_BASE_HI", 231),
        ("SRC_SHARED_BASE", 235),
        ("SRC_SHARED_LIMIT", 236),
        ("SRC_PRIVATE_BASE", 237),
        ("SRC_PRIVATE_LIMIT", 238),
        ("SRC_POPS_EXITING_WAVE_ID", 239),
        ("SRC_VCCZ", 251),
        ("SRC_EXECZ", 252),
        ("SRC_SCC", 253),
        ("LDS_DIRECT", 254),
    ];
    let pair = pairs.iter().find_map(|&(pair, low)| match name.strip_prefix(pair)? {
        "" => Some(vec![low, low + 1]),
        half => Some(vec![low + usize::from(half == "_HI")]),
    });
    let single =
        singles.iter().find(|(single, _)| name.starts_with(single)).map(|single| vec![single.1]);
    pair.or(single).unwrap_or(run)
}

fn llvm_uses(instruction: &Instruction, answer: &Answer) -> Uses {
    let isa = instruction.isa();
    let family = isa.processor().family();
    // LLVM's tables name the whole of EXEC and VCC, and its code generator narrows them in wave32.
    let is_narrow =
        isa.wave_size() == WaveSize::Wave32 && !instruction.mnemonic().ends_with("exec_b64");
    let width = if is_narrow || instruction.mnemonic().ends_with("exec_b32") { 1 } else { 2 };
    let explicit = answer.operands.iter().map(|operand| (operand, usize::MAX));
    let implicit = answer
        .implicit
        .iter()
        .filter(|operand| operand.value != "FLAT_SCR")
        .map(|operand| (operand, width));
    let mut uses = Uses::new();
    for (operand, most) in explicit.chain(implicit) {
        uses.extend(
            numbers(&operand.value, family)
                .into_iter()
                .take(most)
                .map(|number| (operand.is_def, number)),
        );
    }
    uses
}

const ACCUMULATORS: [&str; 4] =
    ["v_pk_fmac_f16", "v_cvt_pkaccum_u8_f32", "v_interp_p2_f32", "v_fmac_f64_e64_dpp"];

fn asks_for_result(atomic: &Instruction) -> bool {
    atomic.field(Field::Glc).or(atomic.field(Field::TemporalHint)).is_some_and(|bits| bits & 1 != 0)
}

/// Whether `tables/overrides.txt` accounts for a use that only one side has.
fn is_overridden(
    instruction: &Instruction,
    (is_write, number): (bool, usize),
    is_ours: bool,
) -> bool {
    let (class, mnemonic) = (instruction.class(), instruction.mnemonic());
    let register = Registers::new(number as u16, 1);
    let has = |role| {
        instruction
            .effects()
            .accesses()
            .iter()
            .any(|it| it.role == role && it.registers.overlaps(register))
    };
    let has_accumulator =
        |register| instruction.effects().writes().any(|write| write.registers == register);
    match (is_ours, is_write) {
        (true, true) if mnemonic.starts_with("s_subvector_loop") => true,
        (true, true) if instruction.field(Field::Lwe) == Some(1) => instruction
            .effects()
            .writes()
            .any(|write| write.registers.indices().last() == Some(number)),
        (false, true) if class.contains(Class::IMAGE | Class::ATOMIC) => {
            !asks_for_result(instruction)
        }
        (true, false)
            if has(Role::Kept) && class.intersects(Class::D16 | Class::SDWA | Class::SALU) =>
        {
            true
        }
        _ if class.contains(Class::MOVREL) && has(Role::Dst) => is_ours == is_write,
        (true, false) if ACCUMULATORS.iter().any(|name| mnemonic.starts_with(name)) => {
            has(Role::Dst)
        }
        (true, false) if register.overlaps(Registers::SCRATCH_BASE) => {
            instruction.effects().reads().any(|read| read.registers == Registers::SCRATCH_BASE)
        }
        (true, false) if class.contains(Class::VOPD) => has_accumulator(register),
        (true, false) => register == Registers::M0 && class.contains(Class::GDS),
        (false, false) if class.contains(Class::EXPORT) => true,
        (false, false) if class.contains(Class::VOPD) => {
            has_accumulator(Registers::new(number as u16 ^ 1, 1))
        }
        (false, false) if mnemonic.starts_with("s_bitset") => {
            instruction.isa().processor().family() < Family::Gfx8
        }
        (false, false) => {
            register == Registers::M0
                && class.contains(Class::DS)
                && instruction.isa().processor().family() >= Family::Gfx9
        }
        (false, true) => {
            register.overlaps(Registers::VCC) && class.contains(Class::SDWA | Class::COMPARE)
        }
        (true, true) => false,
    }
}

/// The properties that LLVM has flags for, with their bits in `SIInstrFlags`.
const FLAGS: [(Class, u64); 16] = [
    (Class::SALU, 1 << 0),
    (Class::SOPP, 1 << 6),
    (Class::SDWA, 1 << 14),
    (Class::DPP, 1 << 15),
    (Class::TRANS, 1 << 16),
    (Class::BUFFER, 3 << 17),
    (Class::SMEM, 1 << 19),
    (Class::EXPORT, 1 << 23),
    (Class::DS, 1 << 25),
    (Class::LDS_DIRECT, 1 << 28),
    (Class::FLOAT_ATOMIC, 1 << 53),
    (Class::DOT, 1 << 55),
    (Class::ATOMIC, 3 << 57),
    (Class::ATOMIC.union(Class::LOAD), 1 << 58),
    (Class::WMMA, 1 << 59 | 1 << 63),
    (Class::IMAGE, 7 << 20),
];

/// LLVM sets these flags only on the opcodes for which its own passes need them.
const UNDER_REPORTED: Class =
    Class::TRANS.union(Class::FLOAT_ATOMIC).union(Class::DOT).union(Class::ATOMIC);

/// Says how the effects differ, if they do.
pub(crate) fn compare(instruction: &Instruction, answer: &Answer) -> Result<(), String> {
    let effects = instruction.effects();
    let accesses = effects.accesses().iter();
    let ours: Uses = accesses
        .flat_map(|access| access.registers.indices().map(|number| (access.is_write, number)))
        .collect();
    let theirs = llvm_uses(instruction, answer);
    let differences =
        ours.symmetric_difference(&theirs).map(|&usage| (usage, ours.contains(&usage)));
    if let Some(((is_write, number), is_ours)) =
        differences.clone().find(|&(usage, is_ours)| !is_overridden(instruction, usage, is_ours))
    {
        let (who, verb) = (
            if is_ours { "the decoder" } else { "LLVM" },
            if is_write { "writes" } else { "reads" },
        );
        return Err(format!(
            "only {who} {verb} {}",
            instruction.isa().register_name(Registers::new(number as u16, 1))
        ));
    }
    if effects.class().contains(Class::MFMA)
        && !instruction.mnemonic().contains("f8f6f4")
        && answer.latency != u16::from(effects.passes())
    {
        return Err(format!("{} passes, but a latency of {}", effects.passes(), answer.latency));
    }
    let differs = |&&(class, bits): &&(Class, u64)| match effects.class().contains(class) {
        // LLVM flags DS instructions by their operands, so that a plain store is an atomic.
        _ if class.contains(Class::ATOMIC) && effects.class().contains(Class::DS) => false,
        true => answer.flags & bits == 0 && !UNDER_REPORTED.contains(class),
        false if class.contains(Class::LOAD) && effects.class().contains(Class::IMAGE) => {
            answer.flags & bits != 0 && asks_for_result(instruction)
        }
        false => answer.flags & bits != 0,
    };
    match FLAGS.iter().find(differs) {
        Some((class, _)) => Err(format!("{class:?} differs")),
        None => Ok(()),
    }
}
