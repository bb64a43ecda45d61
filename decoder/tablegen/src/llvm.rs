//! Asks LLVM about machine words and assembly text.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use crate::source::processors::Processor;

/// From release 23, the encoder sets these bits to put the constant 0 in each unused source of a
/// VOP3 or VOP3P instruction. The tables leave them clear, as release 22 does.
pub const UNUSED_SOURCES: u128 = 1 << 39 | 1 << 48 | 1 << 57;

/// An operand of LLVM's form of an instruction.
#[derive(Clone, PartialEq, Debug)]
pub struct Operand {
    /// Whether it is written.
    pub is_def: bool,
    /// A value of LLVM 22's `AMDGPU::OperandType`, whichever release has answered.
    pub operand_type: u8,
    /// A register's name, or a number.
    pub value: String,
}

/// What LLVM makes of some words.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The length in bytes.
    pub size: usize,
    /// The assembly text.
    pub text: String,
    /// LLVM's name for the opcode.
    pub opcode: String,
    /// The explicit operands.
    pub operands: Vec<Operand>,
    /// The implicit registers.
    pub implicit: Vec<Operand>,
    /// The bytes that LLVM's encoder gives for it.
    pub canonical: Vec<u8>,
    /// LLVM's `SIInstrFlags`.
    pub flags: u64,
    /// The scheduling model's latency, or 0.
    pub latency: u16,
}

impl Answer {
    fn parse(line: &str, release: u8) -> Option<Answer> {
        let operands = |field: &str| -> Option<Vec<Operand>> {
            let operand = |text: &str| {
                let (operand_type, value) = text[1..].split_once(':')?;
                let (is_def, value) = (text.starts_with('d'), value.to_owned());
                let operand_type = type_in_release_22(operand_type.parse().ok()?, release);
                Some(Operand { is_def, operand_type, value })
            };
            field.split_whitespace().map(operand).collect()
        };
        let mut fields = line.trim_end().split('\t');
        Some(Answer {
            size: fields.next()?.parse().ok()?,
            text: fields.next()?.to_owned(),
            opcode: fields.next()?.to_owned(),
            operands: operands(fields.next()?)?,
            implicit: operands(fields.next()?)?,
            canonical: fields.next()?.as_bytes().chunks(2).map(hex_byte).collect::<Option<_>>()?,
            flags: fields.next()?.parse().ok()?,
            latency: fields.next()?.parse().ok()?,
        })
    }

    /// LLVM decodes some impossible operands, and says so in a comment.
    pub fn is_clean(&self) -> bool {
        !self.text.contains("/*")
    }
}

/// Release 23 has put in two types, for pairs of 64-bit values. Their constants are those of one value.
fn type_in_release_22(operand_type: u8, release: u8) -> u8 {
    match (release, operand_type) {
        (22, _) | (_, ..24) => operand_type,
        (_, 24) => 14,
        (_, 25..28) => operand_type - 1,
        (_, 28) => 17,
        (_, 29..) => operand_type - 2,
    }
}

fn hex_byte(digits: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// A processor and a wave size, as LLVM names them.
#[derive(Clone)]
pub struct Subtarget {
    /// The value of `-mcpu`.
    pub cpu: String,
    /// The value of `-mattr`.
    pub features: String,
    /// The release of LLVM to ask.
    pub release: u8,
}

impl Subtarget {
    /// 16-bit operands are always named by their half, where the processor can address it.
    pub fn new(cpu: &str, is_wave64: bool, release: u8) -> Subtarget {
        let has_halves = ["gfx11", "gfx12", "gfx13"].iter().any(|it| cpu.starts_with(it));
        let halves = if has_halves { ",+real-true16" } else { "" };
        let lanes = if is_wave64 { 64 } else { 32 };
        Subtarget {
            cpu: cpu.to_owned(),
            features: format!("+wavefrontsize{lanes}{halves}"),
            release,
        }
    }

    /// The processor in its usual wave size.
    pub(crate) fn of(processor: &Processor) -> Subtarget {
        let cpu = processor.value("like").unwrap_or(&processor.name);
        Subtarget::new(cpu, !processor.has_wave32(), processor.llvm_release())
    }

    /// Those of the mnemonics that the assembler knows.
    pub(crate) fn known_mnemonics<'a>(
        &self,
        mut names: BTreeSet<&'a str>,
    ) -> Result<BTreeSet<&'a str>> {
        let mut results = self.assemble(&names.iter().copied().collect::<Vec<_>>())?.into_iter();
        let is_unknown = |cause: String| {
            cause.starts_with("instruction not supported")
                || cause.starts_with("invalid instruction")
        };
        names.retain(|_| !results.next().and_then(Result::err).is_some_and(is_unknown));
        Ok(names)
    }

    /// The bytes that `llvm-mc` gives for each line, or its complaint.
    pub fn assemble(&self, lines: &[&str]) -> Result<Vec<Result<Vec<u8>, String>>> {
        let assembler = format!("llvm-mc-{}", self.release);
        let mut child = Command::new(&assembler)
            .args(["-triple=amdgcn-amd-amdhsa", "-show-encoding"])
            .args([format!("-mcpu={}", self.cpu), format!("-mattr={}", self.features)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {assembler}"))?;
        // A label before each line keeps the answers in step, whatever an error swallows.
        let mut source = String::new();
        for (index, line) in lines.iter().enumerate() {
            writeln!(source, "line{index}:\n{line}\n")?;
        }
        child.stdin.take().context("no pipe")?.write_all(source.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(output.status.code().is_some(), "{assembler} crashed");

        let mut results = vec![Err(String::new()); lines.len()];
        let mut index = 0;
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            if let Some(label) = line.strip_prefix("line") {
                index = label.trim_end_matches(':').parse()?;
            } else if let Some((_, list)) = line.split_once("encoding: [") {
                let byte = |text: &str| hex_byte(text.as_bytes().get(2..4)?);
                results[index] =
                    list.split(',').map(byte).collect::<Option<_>>().ok_or_else(String::new);
            }
        }
        for line in String::from_utf8_lossy(&output.stderr).lines() {
            if let ["<stdin>", number, _, " error", cause] =
                line.splitn(5, ':').collect::<Vec<_>>()[..]
            {
                results[(number.parse::<usize>()? - 1) / 3] = Err(cause.trim().to_owned());
            }
        }
        Ok(results)
    }
}

/// A running copy of `probe/probe.cpp`.
pub struct Probe {
    child: Child,
    answers: BufReader<ChildStdout>,
    release: u8,
}

impl Probe {
    /// Starts the probe, compiling it first if need be.
    pub fn start(subtarget: &Subtarget) -> Result<Probe> {
        let mut child = Command::new(compiled_probe(subtarget.release)?)
            .args([&subtarget.cpu, &subtarget.features])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?);
        Ok(Probe { child, answers, release: subtarget.release })
    }

    /// Disassembles the first instruction of each byte string.
    pub fn ask(&mut self, questions: &[Vec<u8>]) -> Result<Vec<Option<Answer>>> {
        let mut batch = Vec::new();
        for bytes in questions {
            let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            batch.extend(digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]));
            batch.push(b'\n');
        }
        batch.push(b'\n');
        self.child.stdin.as_mut().context("no pipe")?.write_all(&batch)?;
        let mut line = String::new();
        let answer = |_| {
            line.clear();
            ensure!(self.answers.read_line(&mut line)? > 0, "the probe died");
            Ok(Answer::parse(&line, self.release))
        };
        questions.iter().map(answer).collect()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}

/// The probe is kept beside this program, under a name that changes with its source.
fn compiled_probe(release: u8) -> Result<PathBuf> {
    static COMPILING: Mutex<()> = Mutex::new(());
    let _guard = COMPILING.lock();
    let mut hasher = DefaultHasher::new();
    [include_str!("../probe/probe.cpp"), include_str!("../probe/inverse_encoder.h")]
        .hash(&mut hasher);
    let program = std::env::current_exe()?;
    let directory = program.ancestors().skip(1).find(|path| !path.ends_with("deps"));
    let path = directory
        .context("no directory")?
        .join(format!("llvm-{release}-probe-{:x}", hasher.finish()));
    if path.exists() {
        return Ok(path);
    }

    let flags = |wanted: &[&str]| -> Result<Vec<String>> {
        let output = Command::new(format!("llvm-config-{release}")).args(wanted).output();
        let output = output.with_context(|| {
            format!("cannot run llvm-config-{release}: install llvm-{release}-dev")
        })?;
        Ok(String::from_utf8(output.stdout)?.split_whitespace().map(str::to_owned).collect())
    };
    let unfinished = path.with_extension(std::process::id().to_string());
    let status = Command::new("c++")
        .args(flags(&["--cxxflags"])?)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("probe/probe.cpp"))
        .args(["-O1", "-o"])
        .arg(&unfinished)
        .args(flags(&["--ldflags", "--libs"])?)
        .status()
        .context("cannot run c++")?;
    ensure!(status.success(), "the probe does not compile: install llvm-{release}-dev");
    std::fs::rename(unfinished, &path)?;
    Ok(path)
}
