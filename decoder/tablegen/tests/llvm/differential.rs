//! Every opcode, and random words: the decoder and the assembler must agree with LLVM's.
//!
//! LLVM accepts words if it disassembles them and then assembles its own text to the same length.

use std::collections::BTreeMap;

use anyhow::Result;
use wavemend_decoder::{Family, Isa, Processor, WaveSize};
use wavemend_tablegen::llvm::{Answer, Probe, Subtarget};

use crate::{effects, is_full_campaign, words};

const FIRST_OF_EACH_FAMILY: &str = "gfx600,gfx700,gfx803,gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1013,gfx1030,gfx1100,gfx1150,gfx1200,gfx1250";
/// The assembler's complaints about a specimen whose text means nothing.
const IMPOSSIBLE: [&str; 3] =
    ["instruction not supported", "image data size", "invalid interpolation slot"];
const BATCH: usize = 4000;

#[derive(Copy, Clone, PartialEq)]
enum Questions {
    /// One for each opcode. It is compared even if its operands break one of the assembler's rules.
    Specimens,
    Random,
}

struct Comparison {
    isa: Isa,
    subtarget: Subtarget,
    probe: Probe,
    accepted: usize,
    /// How many there are of each kind, and the first.
    differences: BTreeMap<String, (usize, String)>,
}

impl Comparison {
    fn check_all(&mut self, questions: &[Vec<u8>], questions_are: Questions) -> Result<()> {
        let answers = questions.iter().zip(self.probe.ask(questions)?);
        let answers: Vec<_> = answers
            .filter_map(|(bytes, answer)| Some((bytes, answer.filter(Answer::is_clean)?)))
            .collect();
        let texts: Vec<_> = answers.iter().map(|(_, answer)| &*answer.text).collect();
        for ((bytes, answer), assembled) in answers.iter().zip(self.subtarget.assemble(&texts)?) {
            let is_same_encoding =
                |assembled: &Vec<u8>| assembled.len() == answer.size && assembled[3] == bytes[3];
            let is_impossible = assembled
                .as_ref()
                .is_err_and(|cause| IMPOSSIBLE.iter().any(|it| cause.starts_with(it)));
            let assembled = assembled.ok().filter(is_same_encoding);
            let is_accepted =
                assembled.is_some() || questions_are == Questions::Specimens && !is_impossible;
            if !is_accepted || is_misread(self.isa, bytes, answer) {
                continue;
            }
            self.accepted += 1;
            if let Err((kind, detail)) = self.check(bytes, answer, assembled.as_deref()) {
                let words: Vec<_> = bytes[..answer.size]
                    .as_chunks()
                    .0
                    .iter()
                    .map(|word| u32::from_le_bytes(*word))
                    .collect();
                let example = format!("{words:08x?} {}\n      {detail}", answer.text);
                let stem = answer.opcode.split('_').take(2).collect::<Vec<_>>().join("_");
                self.differences.entry(format!("{kind} {stem}")).or_insert((0, example)).0 += 1;
            }
        }
        Ok(())
    }

    fn check(
        &self,
        bytes: &[u8],
        answer: &Answer,
        assembled: Option<&[u8]>,
    ) -> Result<(), (&'static str, String)> {
        let instruction = self.isa.decode(bytes).map_err(|error| ("decode", error.to_string()))?;
        let text = instruction.to_string();
        let mut encoded = Vec::new();
        instruction.encode(&mut encoded);
        if encoded != bytes[..answer.size] {
            return Err(("length", format!("{instruction:?}")));
        }
        if text != answer.text.split_whitespace().collect::<Vec<_>>().join(" ") {
            return Err(("text", text));
        }
        effects::compare(&instruction, answer).map_err(|detail| ("effects", detail))?;
        let Some(assembled) = assembled else { return Ok(()) };
        let reassembled =
            self.isa.assemble(&text).map_err(|error| ("assemble", error.to_string()))?;
        encoded.clear();
        reassembled.encode(&mut encoded);
        if encoded != assembled {
            let difference: Vec<_> =
                encoded.iter().zip(assembled).map(|(ours, theirs)| ours ^ theirs).collect();
            return Err(("bytes", format!("{reassembled:?} xor {difference:02x?}")));
        }
        Ok(())
    }
}

/// The faults of LLVM's disassembler that `tables/overrides.txt` lists.
fn is_misread(isa: Isa, bytes: &[u8], answer: &Answer) -> bool {
    let Answer { text, opcode, size, .. } = answer;
    let last = u32::from_le_bytes(bytes[size - 4..].as_chunks().0[0]);
    let has_constant = ["_MADAK", "_MADMK", "_FMAAK", "_FMAMK", "SETREG_IMM32"]
        .iter()
        .any(|name| opcode.contains(name));
    let plain_number = if text.contains("dpp8:") {
        last >> 8
    } else if has_constant {
        last
    } else {
        0
    };
    (128..256).contains(&plain_number)
        || opcode.contains("fake16")
        || opcode.contains("SETREG_IMM32") && text.contains('.')
        || opcode.contains("LD_SCALE") && isa.decode(bytes).is_ok_and(|whole| whole.size() > *size)
        || text.contains(" compr") && (bytes[0] ^ bytes[0] >> 1) & 0b101 != 0
        || text.contains("CASCADE") && bytes[6] & 0x10 != 0
        || opcode.starts_with("V_")
            && answer.operands.iter().any(|it| it.is_def && it.value.starts_with("SRC_"))
        || text == "v_nop" && *size == 4 && bytes[0] >= 233
        || opcode.contains("sdwa") && bytes[5] >> 3 & 3 == 3
        || text.contains("src_lds_direct") && isa.processor().family() >= Family::Gfx110
}

/// Returns how many random words LLVM accepted, and a report of the differences.
fn compare(processor: Processor, wave_size: WaveSize, wanted: usize) -> Result<(usize, String)> {
    let subtarget = Subtarget::new(processor.name(), wave_size == WaveSize::Wave64);
    let specimens = wavemend_tablegen::specimens(
        &format!("{:?}", processor.family()).to_lowercase(),
        &subtarget,
    )?;
    let (isa, probe) = (Isa::new(processor, wave_size), Probe::start(&subtarget)?);
    let mut comparison =
        Comparison { isa, subtarget, probe, accepted: 0, differences: BTreeMap::new() };
    comparison.check_all(&specimens, Questions::Specimens)?;
    assert!(
        std::mem::take(&mut comparison.accepted) > 500,
        "LLVM accepts too few of {processor}'s opcodes"
    );

    let mut rng = fastrand::Rng::with_seed(processor.family() as u64 * 2 + wave_size as u64);
    while comparison.accepted < wanted {
        let questions: Vec<_> = (0..BATCH).map(|_| words::random(&mut rng, &specimens)).collect();
        comparison.check_all(&questions, Questions::Random)?;
    }
    let line = |(kind, (count, example)): (&String, &(usize, String))| {
        format!("{processor} {wave_size:?} {kind} x{count}: {example}\n")
    };
    Ok((comparison.accepted, comparison.differences.iter().map(line).collect()))
}

#[test]
#[ignore = "needs LLVM 22"]
fn text_length_effects_and_bytes_equal_llvms() -> Result<()> {
    let names = std::env::var("WAVEMEND_PROCESSORS").unwrap_or(FIRST_OF_EACH_FAMILY.to_owned());
    let per_processor = if is_full_campaign() {
        1_000_000
    } else {
        std::env::var("N").map_or(4000, |n| n.parse().unwrap())
    };
    let mut report = String::new();
    for name in names.split(',') {
        let processor: Processor = name.parse()?;
        let wave_sizes: &[_] = match processor.family() {
            Family::Gfx125 => &[WaveSize::Wave32],
            family if family >= Family::Gfx101 => &[WaveSize::Wave32, WaveSize::Wave64],
            _ => &[WaveSize::Wave64],
        };
        for &wave_size in wave_sizes {
            let (accepted, differences) =
                compare(processor, wave_size, per_processor / wave_sizes.len())?;
            println!("{processor} {wave_size:?}: {accepted} random words compared");
            report += &differences;
        }
    }
    assert!(report.is_empty(), "\n{report}");
    Ok(())
}
