//! Seeded random words and text: nothing panics, and round trips hold.

use fastrand::Rng;
use wavemend_decoder::{DecodeError, Instruction, Isa, Processor, Registers, Role, Wait, WaveSize};

fn rounds() -> usize {
    if std::env::var("WAVEMEND_CAMPAIGN").is_ok_and(|campaign| campaign == "full") {
        200_000
    } else {
        1500
    }
}

pub(crate) fn every_isa() -> impl Iterator<Item = Isa> {
    Processor::all().flat_map(|processor| {
        [WaveSize::Wave32, WaveSize::Wave64].map(|size| Isa::new(processor, size))
    })
}

/// Half of the time the first word has one of the many encodings that start with two ones.
fn random_bytes(rng: &mut Rng) -> Vec<u8> {
    let thinning = rng.usize(1..4);
    let mut bytes: Vec<u8> =
        (0..20).map(|_| (0..thinning).fold(!0, |bits, _| bits & rng.u8(..))).collect();
    bytes[3] = rng.u8(..) | if rng.bool() { 0xc0 } else { 0 };
    bytes
}

pub(crate) fn random_instructions(
    isa: Isa,
    seed: u64,
) -> impl Iterator<Item = (Vec<u8>, Instruction)> {
    let mut rng = Rng::with_seed(seed);
    let all = std::iter::repeat_with(move || random_bytes(&mut rng));
    all.filter_map(move |bytes| isa.decode(&bytes).ok().map(|instruction| (bytes, instruction)))
        .take(rounds())
}

#[test]
fn any_instruction_encodes_to_its_bytes_and_answers_every_question() {
    for (seed, isa) in (0..).zip(every_isa()) {
        for (bytes, instruction) in random_instructions(isa, seed) {
            let mut encoded = Vec::new();
            instruction.encode(&mut encoded);
            assert_eq!(encoded, bytes[..instruction.size()]);
            assert_eq!(isa.decode(&encoded), Ok(instruction));
            assert_ne!(isa.decode(&encoded[..encoded.len() - 1]), Ok(instruction));

            let mut text = String::new();
            instruction.write_text_with_banks(bytes[19], &mut text);
            assert!(text.starts_with(instruction.mnemonic()));
            for access in instruction.effects().with_vgpr_banks(bytes[19]).accesses() {
                assert!(
                    access.registers.count() > 0 && access.registers.overlaps(Registers::ALL),
                    "{instruction:?}"
                );
                assert!(!isa.register_name(access.registers).to_string().is_empty());
            }
            let _ = (
                instruction.effects().counters(),
                instruction.operand(Role::Src0),
                instruction.branch_offset(),
            );
            let _ = (
                instruction.with_memory_offset(i32::MIN),
                instruction.with_wait(Wait::NONE),
                instruction.wait_states(),
            );
            if let Some(literal) = instruction.literal() {
                assert_eq!(instruction.with_literal(literal), Some(instruction));
            }
        }
    }
}

/// On gfx12.5 both LLVM and we give a 64-bit operand a 64-bit literal if bit 31 is set.
fn is_widened(old: &Instruction, new: &Instruction) -> bool {
    old.literal().is_some_and(|literal| {
        let wide =
            old.to_string().replace(&format!("{literal:#x}"), &format!("lit64({literal:#x})"));
        literal >> 31 == 1 && new.size() == old.size() + 4 && new.to_string() == wide
    })
}

#[test]
fn text_assembles_to_an_instruction_with_the_same_text_and_effects() {
    let (mut assembled, mut all, mut differences) = (0, 0, Vec::new());
    for (seed, isa) in (1000..).zip(every_isa()) {
        for (_, instruction) in random_instructions(isa, seed).take(rounds() / 4) {
            let text = instruction.to_string();
            all += 1;
            // Random operands often break a rule, such as alignment, that only the assembler enforces.
            let Ok(again) = isa.assemble(&text) else { continue };
            assembled += 1;
            // Several masks make the same swizzle, and the simplest has another name.
            let has_text = again.to_string() == text
                || text.contains("BITMASK_PERM")
                || is_widened(&instruction, &again);
            if !has_text || again.effects().accesses() != instruction.effects().accesses() {
                differences.push(format!("{isa:?} {instruction:?} {again:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(assembled > all * 2 / 3, "{assembled} of {all}");
}

#[test]
fn damaged_text_is_assembled_or_refused_at_a_column_of_the_line() {
    let pieces = [
        "",
        ",",
        " ",
        "[",
        "]",
        ":",
        "(",
        ")",
        "|",
        "-",
        ".",
        "\"",
        "::",
        "é",
        "\u{1b}",
        "\u{a0}",
        "0x",
        "1e999",
        "1e-320",
        "0.1",
        "99999999999999999999",
        "4294967295",
        "-9223372036854775808",
        "v[255:300]",
        "s[4:1]",
        "off",
        "null",
        "lit64(",
        "abs(",
        ".h",
    ];
    let mut rng = Rng::with_seed(7);
    for (seed, isa) in (2000..).zip(every_isa()) {
        for (_, instruction) in random_instructions(isa, seed).take(rounds() / 4) {
            let mut text = instruction.to_string();
            // An unknown mnemonic costs a search for the nearest, so most are left whole.
            let spared = if rng.u8(..64) == 0 { 0 } else { instruction.mnemonic().len() };
            text.push(' ');
            let start = rng.usize(spared + 1..=text.len());
            let end = (start + rng.usize(..6)).min(text.len());
            text.replace_range(
                start..end,
                &[(); 2].map(|()| pieces[rng.usize(..pieces.len())]).concat(),
            );
            if let Err(error) = isa.assemble(&text) {
                assert!((1..=text.chars().count() + 1).contains(&error.column()), "{text}");
                assert!(!error.to_string().contains('\u{1b}'), "{text}");
            }
        }
    }
}

#[test]
fn bytes_that_are_cut_off_or_reserved_are_refused() {
    let isa = crate::isa("gfx900");
    let move_literal = [0xff, 0x00, 0x80, 0xbe, 1, 2, 3, 4];
    for length in 0..move_literal.len() {
        assert_eq!(isa.decode(&move_literal[..length]), Err(DecodeError::Truncated));
    }
    assert_eq!(isa.decode(&[0xd1, 0x00, 0x80, 0xbe]), Err(DecodeError::Unknown));
    assert_eq!(isa.decode(&[0xff; 20]), Err(DecodeError::Unknown));
}

#[test]
fn unused_fields_may_hold_anything() {
    // From a hand-written kernel. LLVM refuses it.
    let bytes = [0xd031_0000_u32, 0x0020_0000, 0x7c7c_2420].map(u32::to_le_bytes);
    let tensor = crate::isa("gfx1250").decode(bytes.as_flattened()).unwrap();
    assert_eq!(tensor.to_string(), "tensor_load_to_lds s[32:35], s[36:43] th:TH_LOAD_HT");
}
