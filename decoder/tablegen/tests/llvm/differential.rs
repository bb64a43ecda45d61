//! Every opcode, and random words: the decoder and the assembler must agree with LLVM's.
//!
//! LLVM's disassembler prints some words that are no instruction. So where the two differ, the words count
//! only if LLVM assembles its own text to the same format and length.

use std::collections::BTreeMap;

use anyhow::Result;
use wavemend_decoder::{Family, Isa, Processor, WaveSize};
use wavemend_tablegen::llvm::{Answer, Probe, Subtarget, UNUSED_SOURCES};

use crate::{effects, is_full_campaign, words};

const ONE_OF_EACH_FAMILY: &str = "gfx600,gfx700,gfx803,gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1013,gfx1030,gfx1100,gfx1150,gfx1200,gfx1250";

/// The assembler's complaints about a specimen whose text means nothing.
const IMPOSSIBLE: [&str; 3] =
    ["instruction not supported", "image data size", "invalid interpolation slot"];

/// Assembling is slow, so only one batch in so many is assembled whole.
const ASSEMBLED_SHARE: usize = 20;

/// A slice changes each bit of one form in so many, and of all the longest forms.
const FLIPPED_SHARE: usize = 100;

#[derive(Copy, Clone, PartialEq)]
enum Batch {
    /// One for each opcode. It counts even if its operands break one of the assembler's rules.
    Specimens,
    Assembled,
    Decoded,
}

/// Its kind, and what the decoder made of it.
type Difference = (&'static str, String);

struct Comparison {
    isa: Isa,
    subtarget: Subtarget,
    probe: Probe,
    decoded: usize,
    assembled: usize,
    /// How many there are of each kind, and the first.
    differences: BTreeMap<String, (usize, String)>,
}

impl Comparison {
    fn run(&mut self, questions: &[Vec<u8>], batch: Batch) -> Result<()> {
        let mut open = Vec::new();
        for (bytes, answer) in questions.iter().zip(self.probe.ask(questions)?) {
            let Some(answer) =
                answer.filter(|it| it.is_clean() && !is_misread(self.isa, bytes, it))
            else {
                continue;
            };
            let answer = match self.subtarget.release {
                22 if is_corrected_in_23(self.isa, &answer) => continue,
                22 => answer,
                _ if is_renamed(self.isa, bytes, &answer) => continue,
                _ => respelt(self.isa, answer),
            };
            let decoded = self.check_decoder(bytes, &answer);
            self.decoded += usize::from(decoded.is_ok());
            if decoded.is_err() || batch != Batch::Decoded {
                open.push((bytes, answer, decoded));
            }
        }

        let texts: Vec<_> = open.iter().map(|(_, answer, _)| &*answer.text).collect();
        let results = self.subtarget.assemble(&texts)?;
        for ((bytes, answer, decoded), result) in open.into_iter().zip(results) {
            let outcome = match result {
                // On gfx11.7 the assembler takes this name for v_med3_num_f16.
                Ok(theirs) if answer.text.starts_with("v_med3_f16") && theirs[2] != bytes[2] => {
                    decoded
                }
                Ok(theirs) if theirs.len() == answer.size && theirs[3] == bytes[3] => {
                    self.assembled += 1;
                    decoded.and_then(|()| self.check_assembler(&answer.text, &theirs))
                }
                Err(cause) if IMPOSSIBLE.iter().any(|it| cause.starts_with(it)) => Ok(()),
                _ if batch == Batch::Specimens => decoded,
                _ => Ok(()),
            };
            if let Err((kind, detail)) = outcome {
                let words: Vec<_> = bytes[..answer.size]
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(u32::from_le_bytes)
                    .collect();
                let example = format!("{words:08x?} {}\n      {detail}", answer.text);
                let stem = answer.opcode.split('_').take(2).collect::<Vec<_>>().join("_");
                self.differences.entry(format!("{kind} {stem}")).or_insert((0, example)).0 += 1;
            }
        }
        Ok(())
    }

    fn check_decoder(&self, bytes: &[u8], answer: &Answer) -> Result<(), Difference> {
        let instruction = self.isa.decode(bytes).map_err(|error| ("decode", error.to_string()))?;
        let (mut encoded, mut text) = (Vec::new(), String::with_capacity(answer.text.len()));
        instruction.encode(&mut encoded);
        instruction.write_text(&mut text);
        if encoded != bytes[..answer.size] {
            return Err(("length", format!("{instruction:?}")));
        }
        // LLVM prints two spaces in a few places.
        if text != answer.text && text != answer.text.replace("  ", " ") {
            return Err(("text", text));
        }
        effects::compare(&instruction, answer).map_err(|detail| ("effects", detail))
    }

    fn check_assembler(&self, text: &str, theirs: &[u8]) -> Result<(), Difference> {
        let instruction =
            self.isa.assemble(text).map_err(|error| ("assemble", error.to_string()))?;
        let mut ours = Vec::new();
        instruction.encode(&mut ours);
        let fills_unused_sources = || {
            let mut pairs =
                ours.iter().zip(theirs).zip(UNUSED_SOURCES.to_le_bytes().into_iter().chain([0; 4]));
            ours.len() == theirs.len()
                && pairs.all(|((ours, theirs), fill)| (ours ^ theirs) & !(theirs & fill) == 0)
                && self.isa.decode(theirs).is_ok_and(|it| it.to_string() == instruction.to_string())
        };
        if ours == theirs || self.subtarget.release >= 23 && fills_unused_sources() {
            Ok(())
        } else {
            Err(("bytes", format!("{instruction:?}, not {theirs:02x?}")))
        }
    }
}

/// LLVM 23's answer in the spelling of release 22, as `tables/overrides.txt` lists it.
fn respelt(isa: Isa, mut answer: Answer) -> Answer {
    let mut text = answer.text;
    while let Some(vcc) = text.find("s105,vcc_lo")
        && let (Some(start), Some(length)) = (text[..vcc].rfind('['), text[vcc..].find(']'))
    {
        let list = start..=vcc + length;
        let last = 106 + usize::from(text[list.clone()].contains("vcc_hi"));
        let first = last - text[list.clone()].matches(',').count();
        text.replace_range(list, &format!("s[{first}:{last}]"));
    }
    answer.text = match text.split_once(' ') {
        Some(("exp" | "export", _)) => text.replacen(", ", " ", 1),
        Some((name @ "s_wait_event", _)) => match answer.operands[0].value.parse::<u16>() {
            Ok(bits @ 0..=64) if isa.processor().family() < Family::Gfx120 => {
                format!("{name} {bits}")
            }
            Ok(bits) => format!("{name} {bits:#x}"),
            Err(_) => text,
        },
        _ => text,
    };
    answer
}

/// The instructions of gfx1250 whose table, from LLVM 23, is not that of release 22.
fn is_corrected_in_23(isa: Isa, answer: &Answer) -> bool {
    let name = answer.text.split(' ').next().unwrap_or_default();
    let starts = [
        "s_atc_probe",
        "s_prefetch_",
        "s_buffer_prefetch_",
        "v_ashr_pk_",
        "v_wmma_ld_",
        "v_wmma_scale",
    ];
    let shapes = ["_16x16x4_", "_16x16x16_", "_16x16x32_"];
    let functions = ["tanh", "rcp", "sqrt", "rsq", "log", "exp", "sin", "cos"];
    isa.processor().family() == Family::Gfx125
        && (starts.iter().any(|it| name.starts_with(it))
            || name.starts_with("v_wmma_") && shapes.iter().any(|it| name.contains(it))
            || name
                .strip_prefix("v_")
                .and_then(|it| it.split_once("_bf16_e64"))
                .is_some_and(|it| functions.contains(&it.0)))
}

/// The few words for which LLVM 23 has other text, beyond its spelling.
fn is_renamed(isa: Isa, bytes: &[u8], answer: &Answer) -> bool {
    let is_ours = |part| isa.decode(bytes).is_ok_and(|it| it.to_string().contains(part));
    ["v_dot4_i32_i8", "v_dot8_i32_i4"].iter().any(|name| answer.text.starts_with(name))
        || answer.text.starts_with("s_sendmsg") && is_ours("MSG_SAVEWAVE_HAS_TDM")
        || answer.text.contains("MSG_RTN_SAVE_WAVE_HAS_TDM")
        || answer.text.starts_with("v_cvt_pk_") && answer.text.contains("8_f16") && is_ours("lit(")
}

/// The faults of LLVM that `tables/overrides.txt` lists.
fn is_misread(isa: Isa, bytes: &[u8], answer: &Answer) -> bool {
    const HALF_FLOATS: [&str; 9] =
        ["14336", "47104", "15360", "48128", "16384", "49152", "17408", "50176", "12568"];
    const INT16_OPERANDS: [u8; 2] = [15, 27];
    let Answer { text, opcode, size, operands, .. } = answer;
    let last = u32::from_le_bytes(bytes[size - 4..].as_chunks().0[0]);
    let plain_number = match opcode {
        _ if text.contains("dpp8:") => last >> 8,
        _ if text.contains("_e64_dpp") => last >> 8 & 0x1ff,
        _ if ["AK_F", "MK_F", "IMM32"].iter().any(|name| opcode.contains(name)) => last,
        _ => 0,
    };
    (128..256).contains(&plain_number)
        || opcode.contains("fake16")
        || opcode.contains("WMMA") && opcode.ends_with("gfx11") && text.contains("0.15915494309")
        || isa.processor().family() == Family::Gfx13 && runs_past_v255(text)
        || text.contains("v_dual_dot2acc") && bytes[3] == 0xcf
        || bytes[3] == 0xcf && [0, 4].iter().any(|&at| (bytes[at], bytes[at + 1] & 1) == (254, 0))
        || isa.processor().family() >= Family::Gfx125
            && !opcode.contains("dpp")
            && text.matches("0x").count() > 1
            && isa.decode(bytes).is_err()
        || ["FMAAK_F64", "FMAMK_F64"].iter().any(|name| opcode.contains(name))
            && (bytes[0], bytes[1] & 1) == (255, 0)
        || text == "v_nop" && *size == 4 && bytes[0] >= 233
        || opcode.contains("LD_SCALE") && isa.decode(bytes).is_ok_and(|whole| whole.size() > *size)
        || operands.iter().any(|it| {
            INT16_OPERANDS.contains(&it.operand_type) && HALF_FLOATS.contains(&&*it.value)
        })
        || opcode.contains("BARRIER") && text.ends_with(" null")
        || text.starts_with("s_setreg_imm32") && text.contains('.')
        || opcode.contains("sdwa") && bytes[5] >> 3 & 3 == 3
        || text.contains("CASCADE") && bytes[6] & 0x10 != 0
        || text.contains(" compr") && (bytes[0] ^ bytes[0] >> 1) & 0b101 != 0
        || text.contains("src_lds_direct") && isa.processor().family() >= Family::Gfx110
        || opcode.starts_with("V_")
            && operands.iter().any(|it| it.is_def && it.value.starts_with("SRC_"))
}

fn runs_past_v255(text: &str) -> bool {
    let last = |run: &str| run.split_once(']')?.0.split_once(':')?.1.parse::<u16>().ok();
    text.split("v[").skip(1).any(|run| last(run) > Some(255))
}

/// Compares until `wanted` random words have agreed, and reports the differences.
fn compare(
    processor: Processor,
    wave_size: WaveSize,
    release: u8,
    wanted: usize,
) -> Result<String> {
    let subtarget = Subtarget::new(processor.name(), wave_size == WaveSize::Wave64, release);
    let mut probe = Probe::start(&subtarget)?;
    let specimens = wavemend_tablegen::specimens(
        &format!("{:?}", processor.family()).to_lowercase(),
        &mut probe,
    )?;
    let isa = Isa::new(processor, wave_size);
    let mut comparison = Comparison {
        isa,
        subtarget,
        probe,
        decoded: 0,
        assembled: 0,
        differences: BTreeMap::new(),
    };
    comparison.run(&specimens, Batch::Specimens)?;
    let opcodes = std::mem::take(&mut comparison.decoded);
    assert!(
        opcodes > 500 && std::mem::take(&mut comparison.assembled) > 500,
        "{processor} has too few opcodes"
    );

    // Random words seldom keep a long instruction whole while they change one of its fields.
    let flipped = if is_full_campaign() { 1 } else { FLIPPED_SHARE };
    let is_chosen =
        |(at, specimen): &(usize, &Vec<u8>)| at % flipped == 0 || words::is_long(isa, specimen);
    let chosen = specimens.iter().enumerate().filter(is_chosen);
    let neighbours: Vec<_> =
        chosen.flat_map(|(_, specimen)| words::neighbours(isa, specimen)).collect();
    neighbours.chunks(20_000).try_for_each(|batch| comparison.run(batch, Batch::Decoded))?;
    let near = std::mem::take(&mut comparison.decoded);
    comparison.assembled = 0;

    let mut rng = fastrand::Rng::with_seed(processor.family() as u64 * 2 + wave_size as u64);
    for round in 0.. {
        if comparison.decoded >= wanted {
            break;
        }
        let questions: Vec<_> =
            (0..wanted.min(20_000)).map(|_| words::random(&mut rng, &specimens)).collect();
        comparison.run(
            &questions,
            if round % ASSEMBLED_SHARE == 0 { Batch::Assembled } else { Batch::Decoded },
        )?;
    }
    let Comparison { decoded, assembled, differences, .. } = comparison;
    let line = |(kind, (count, example))| {
        format!("{processor} {wave_size:?} {kind} x{count}: {example}\n")
    };
    let report: String = differences.into_iter().map(line).collect();
    print!(
        "{processor} {wave_size:?}: {opcodes} forms, {near} words a bit away from one; {decoded} random words decoded, {assembled} assembled\n{report}"
    );
    Ok(report)
}

#[test]
#[ignore = "needs LLVM 22"]
fn text_length_effects_and_bytes_equal_llvms() -> Result<()> {
    let chosen = std::env::var("WAVEMEND_PROCESSORS").ok();
    let names = chosen.as_deref().unwrap_or(ONE_OF_EACH_FAMILY);
    let per_processor = if is_full_campaign() { 1_000_000 } else { 4000 };
    let mut differing = Vec::new();
    for name in names.split(',') {
        let processor: Processor = name.parse()?;
        // Only a run by hand may need LLVM 23.
        let release = if chosen.is_some() { wavemend_tablegen::llvm_release(name)? } else { 22 };
        let wave_sizes: &[_] = match processor.family() {
            Family::Gfx125 => &[WaveSize::Wave32],
            family if family >= Family::Gfx101 => &[WaveSize::Wave32, WaveSize::Wave64],
            _ => &[WaveSize::Wave64],
        };
        for &wave_size in wave_sizes {
            if !compare(processor, wave_size, release, per_processor / wave_sizes.len())?.is_empty()
            {
                differing.push(name);
            }
        }
    }
    assert!(differing.is_empty(), "the decoder differs from LLVM on {differing:?}");
    Ok(())
}
