//! Operand lists, the builder, and VGPR banks.

use wavemend_decoder::{Half, Instruction, Operand, Registers, Role};

use crate::properties::{every_isa, random_instructions};
use crate::{assemble, isa};

fn v(number: u16) -> Registers {
    Registers::vector(number, 1)
}

/// Each operand as its role, `r` and `w`, and its value.
fn listed(processor: &str, line: &str) -> String {
    let describe = |it: wavemend_decoder::ExplicitOperand| {
        let role = it.role.map_or("-".to_owned(), |role| format!("{role:?}"));
        let access = ["", "r", "w", "rw"][usize::from(it.is_read) + 2 * usize::from(it.is_written)];
        match it.value {
            Operand::Registers(run) => {
                format!("{role} {access} {}", isa(processor).register_name(run))
            }
            Operand::Constant(value) => format!("{role} {access} {value}"),
            _ => format!("{role} {access} none"),
        }
    };
    assemble(processor, line).operands().into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

#[test]
fn operands_come_in_the_order_of_the_text() {
    #[rustfmt::skip]
    let cases = [
        ("gfx600", "v_addc_u32 v0, vcc, -1, v2, vcc", "Dst w v0, CarryOut w vcc, Src0 r -1, Src1 r v2, Mask r vcc"),
        ("gfx803", "s_endpgm", ""),
        ("gfx900", "global_store_dword v[0:1], v2, off offset:8", "Address r v[0:1], Data r v2, -  none"),
        ("gfx900", "ds_read_u16_d16_hi v1, v0", "Dst rw v1, Address r v0"),
        ("gfx90a", "v_accvgpr_write_b32 a3, 7", "Dst w a3, Src0 r 7"),
        ("gfx1030", "image_load v0, [v4, v9], s[0:7] dmask:1 dim:2D", "Dst w v0, Address r v4, Address r v9, Base r s[0:7]"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, 5", "Dst w v0, Src0 r v1, Dst w v3, Src0 r 5"),
    ];
    for (processor, line, expected) in cases {
        assert_eq!(listed(processor, line), expected, "{line}");
    }
}

#[test]
fn listed_registers_are_those_of_the_effects() {
    for (seed, isa) in (3000..).zip(every_isa()) {
        for (bytes, instruction) in random_instructions(isa, seed).take(300) {
            let instruction = instruction.with_vgpr_banks(bytes[19]);
            let effects = instruction.effects();
            for operand in instruction.operands() {
                let Operand::Registers(run) = operand.value else { continue };
                let is_accessed = |is_write| {
                    let mut accesses = effects.accesses().iter();
                    accesses
                        .any(|it| it.is_write == is_write && it.registers.first() == run.first())
                };
                assert!(operand.is_read || operand.is_written, "{instruction:?}");
                assert!(!operand.is_read || is_accessed(false), "{instruction:?}");
                assert!(!operand.is_written || is_accessed(true), "{instruction:?}");
            }
        }
    }
}

/// Random instructions that the assembler accepts, as it encodes them.
fn valid_instructions(first_seed: u64) -> impl Iterator<Item = Instruction> {
    (first_seed..).zip(every_isa()).flat_map(|(seed, isa)| {
        let all = random_instructions(isa, seed).take(150);
        all.filter_map(move |(_, instruction)| isa.assemble(&instruction.to_string()).ok())
    })
}

/// The modifiers in the text, which follow the last operand.
fn modifiers(instruction: &Instruction) -> String {
    let text = instruction.to_string();
    let mut depth = 0;
    let words = text.split(|c| {
        depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        c == ' ' && depth == 0
    });
    let words: Vec<_> = words.collect();
    let last_comma = words.iter().rposition(|word| word.ends_with(',')).unwrap_or(0);
    let first = if instruction.operands().is_empty() { 1 } else { last_comma + 2 };
    words[first..]
        .iter()
        .filter(|word| !word.ends_with(')') || word.contains(':'))
        .copied()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn an_instruction_is_built_again_from_its_operands() {
    let (mut count, mut differences) = (0, Vec::new());
    for instruction in valid_instructions(4000) {
        let text = instruction.to_string();
        // A value does not say that it took a longer encoding than it needs.
        if text.contains("lit(") || text.contains("lit64(") {
            continue;
        }
        let second = text.split_once(" :: ").and_then(|(_, rest)| rest.split(' ').next());
        let mnemonic: Vec<_> = [instruction.mnemonic()].into_iter().chain(second).collect();
        let mut builder = instruction.isa().builder(&mnemonic.join(" :: "));
        for operand in instruction.operands() {
            builder = builder.operand(operand.value).half(operand.half);
            builder = if operand.neg { builder.neg() } else { builder };
            builder = if operand.abs { builder.abs() } else { builder };
            builder = if operand.sext { builder.sext() } else { builder };
        }
        let built = builder.modifier(&modifiers(&instruction)).build();
        count += 1;
        if built.as_ref().map(Instruction::to_string) != Ok(text) {
            differences
                .push(format!("{} {instruction:?}: {built:?}", instruction.isa().processor()));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(count > 10_000, "{count}");
}

#[test]
fn changing_one_operand_changes_no_other() {
    let (mut tried, mut changed) = (0, 0);
    for instruction in valid_instructions(5000).step_by(3) {
        let operands = instruction.operands();
        for (index, operand) in operands.iter().enumerate() {
            let Operand::Registers(run) = operand.value else { continue };
            let other = Registers::new(run.first() ^ 8, run.count());
            tried += 1;
            let Ok(new) = instruction.with_operand(index, other) else { continue };
            changed += 1;
            let mut expected = operands.clone();
            expected[index].value = other.into();
            assert_eq!(new.operands(), expected, "{instruction:?} {new:?}");
            // `_e64` shows the halves in `op_sel` too.
            if new.mnemonic() == instruction.mnemonic() {
                assert_eq!(modifiers(&new), modifiers(&instruction), "{instruction:?} {new:?}");
            }
        }
    }
    assert!(changed > tried * 4 / 5, "{changed} of {tried}");
}

#[test]
fn a_changed_instruction_keeps_its_literal_and_modifiers() {
    let s = |number| Operand::from(Registers::scalar(number, 1));
    #[rustfmt::skip]
    let cases = [
        ("gfx900", "s_add_u32 s4, s4, lit(0)", 0, s(6), "s_add_u32 s6, s4, lit(0x0)"),
        ("gfx900", "s_load_dword s0, s[2:3], 0x10 glc", 2, s(9), "s_load_dword s0, s[2:3], s9 glc"),
        ("gfx942", "v_add_f32 v0, -|v1|, v2 clamp", 1, s(1), "v_add_f32_e64 v0, -|s1|, v2 clamp"),
        ("gfx1030", "s_mov_b32 s0, 0x1234", 1, 3.into(), "s_mov_b32 s0, 3"),
        ("gfx1030", "s_mov_b32 s0, 1", 0, Operand::Other, "s_mov_b32 null, 1"),
        ("gfx1200", "v_mov_b16 v0.h, v1.l", 0, v(5).into(), "v_mov_b16_e32 v5.h, v1.l"),
    ];
    for (processor, line, index, value, expected) in cases {
        let changed = assemble(processor, line).with_operand(index, value);
        assert_eq!(changed.map(|it| it.to_string()), Ok(expected.to_owned()));
    }
}

#[test]
fn what_cannot_be_built_is_refused_with_the_reason() {
    let pair = |first| Operand::from(Registers::vector(first, 2));
    let (v0, none) = (Operand::from(v(0)), Operand::from(Registers::vector(0, 0)));
    #[rustfmt::skip]
    let cases: [(_, _, &[Operand], _); 8] = [
        ("gfx900", "v_mov_b33", &[v0, v0], "unknown instruction `v_mov_b33`"),
        ("gfx900", "v_mov_b32", &[v0], "`v_mov_b32` takes 2 operands, not 1"),
        ("gfx900", "v_mov_b32", &[v0, none], "an operand needs at least one register"),
        ("gfx900", "v_mov_b32", &[v0, v(300).into()], "gfx900 has no v300"),
        ("gfx900", "v_mov_b32", &[v0, (1 << 40).into()], "1099511627776 does not fit this operand"),
        ("gfx900", "v_rcp_f64", &[pair(0), 0x1234.into()], "0x1234 does not fit this operand"),
        ("gfx90a", "v_rcp_f64", &[pair(1), pair(2)], "v[1:2] must be even-aligned on gfx90a"),
        ("gfx1100", "v_dual_mov_b32", &[v0, v0], "`v_dual_mov_b32` needs a second instruction"),
    ];
    for (processor, mnemonic, operands, reason) in cases {
        let builder = isa(processor).builder(mnemonic).operands(operands.iter().copied());
        let error = builder.build().unwrap_err().to_string();
        assert!(error.starts_with(reason), "{error}");
    }
    let half = isa("gfx900").builder("v_mov_b32").operands([v0, v0]).half(Half::High);
    assert_eq!(half.build().unwrap_err().to_string(), "v0.h is a half, but this operand is whole");
    assert!(assemble("gfx900", "s_endpgm").with_operand(0, 1).is_err());
}

#[test]
fn banks_rename_registers_and_survive_changes() {
    let plain = assemble("gfx1250", "global_load_b32 v1, v[2:3], off");
    let banked = plain.with_vgpr_banks(0x81);
    assert_eq!((banked, banked.to_string()), (plain, plain.to_string()));
    assert_eq!(banked.operand(Role::Address), Some(Registers::vector(258, 2).into()));
    assert_eq!(banked.effects().accesses(), plain.effects().with_vgpr_banks(0x81).accesses());
    assert_eq!(banked.effects().with_vgpr_banks(0).accesses(), plain.effects().accesses());
    assert_eq!(banked.with_memory_offset(8).unwrap().operand(Role::Dst), Some(v(513).into()));

    let moved = banked.with_operand(0, v(520)).unwrap();
    assert_eq!(moved.to_string(), "global_load_b32 v8, v[2:3], off");
    assert_eq!(moved.operand(Role::Dst), Some(v(520).into()));
    let error = banked.with_operand(0, v(8)).unwrap_err();
    assert_eq!(error.to_string(), "v8 is not in the VGPR bank selected for this operand");
}
