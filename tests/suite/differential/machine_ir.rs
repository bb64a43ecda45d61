//! Turns machine code back into LLVM's machine IR, so that `llc-22` can add its waits and nops.

use std::collections::BTreeSet;

use wavemend_decoder::{Access, Class, Family, Operation, Registers, Role};

use crate::model::{Function, Step};
use crate::support::snippets::Snippet;
use crate::support::{Scratch, llvm};

/// An opcode and its operands, as `llvm-mc-22 -show-inst` prints them.
type Parsed = (String, Vec<String>);

fn parse(target: &str, functions: &[Function]) -> Vec<Parsed> {
    let (processor, features) = target.split_once(' ').unwrap_or((target, ""));
    let lines = functions.iter().flat_map(|it| &it.steps).map(|it| format!("{}\n", it.instruction));
    let scratch = Scratch::new();
    scratch.write("code", lines.collect::<String>());
    let options = format!("-triple=amdgcn-amd-amdhsa -mcpu={processor} -mattr={features}");
    let operand = |text: &str| match text.split('>').next().unwrap().split_once(':').unwrap() {
        ("Reg", "" | "NoRegister") => "$noreg".to_owned(),
        ("Reg", name) => format!("${}", without_encoding(name).to_lowercase()),
        (_, value) => value.to_owned(),
    };
    let instruction = |text: &str| {
        let opcode = without_encoding(text.split([' ', '\n', '>']).nth(1).unwrap());
        (opcode.to_owned(), text.split("<MCOperand ").skip(1).map(operand).collect())
    };
    let shown = scratch.tool(&format!("llvm-mc-22 {options} -show-inst code"));
    shown.split("<MCInst ").skip(1).map(instruction).collect()
}

fn without_encoding(name: &str) -> &str {
    let name = name.split("_gfx").next().unwrap();
    ["_si", "_ci", "_vi"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name)
}

/// The name that LLVM's passes know an instruction by.
fn pseudo(opcode: &str, step: &Step) -> String {
    const RENAMED: [(&str, &str); 8] = [
        ("V_ADDC_CO_U32", "V_ADDC_U32"),
        ("V_ADD_CO_CI_U32", "V_ADDC_U32"),
        ("V_READLANE_B32_e64", "V_READLANE_B32"),
        ("V_WRITELANE_B32_e64", "V_WRITELANE_B32"),
        ("S_LOAD_B32", "S_LOAD_DWORD"),
        ("S_LOAD_B64", "S_LOAD_DWORDX2"),
        ("S_BUFFER_LOAD_B32", "S_BUFFER_LOAD_DWORD"),
        ("EXPORT", "EXP"),
    ];
    let mut name =
        RENAMED.iter().fold(opcode.to_owned(), |name, (old, new)| name.replace(old, new));
    let result = step.results().next();
    let is_lane = Class::READLANE | Class::READFIRSTLANE | Class::WRITELANE;
    let is_suffixed = ["_e32", "_e64", "_dpp", "_sdwa"].iter().any(|it| name.ends_with(it));
    if step.is(Class::MFMA) && !step.is(Class::SPARSE) {
        let is_tied =
            result.is_some_and(|it| it.count() > 4) && result == step.inputs(&[Role::Src2]).next();
        name += if is_tied { "_mac" } else { "" };
        name += if result.is_some_and(|it| it.overlaps(Registers::VGPRS)) { "_vgprcd" } else { "" };
    }
    if step.is(Class::MFMA)
        || step.is(Class::VALU)
            && !is_suffixed
            && !step.is(is_lane | Class::DOT | Class::WMMA | Class::INTERP)
    {
        name += "_e64";
    }
    if step.is(Class::WMMA) && result != step.inputs(&[Role::Src2]).next() {
        name = name.replace("twoaddr", "threeaddr");
    }
    if step.is(Class::CMPX) && step.family >= Family::Gfx101 {
        name = name.replace("_e", "_nosdst_e");
    }
    if step.is(Class::IMAGE) {
        name += ["_gfx10", "_gfx11", "_gfx12"]
            [[Family::Gfx110, Family::Gfx120].partition_point(|&it| it <= step.family)];
    }
    if step.is(Class::DS)
        && step.family >= Family::Gfx9
        && !step.is(Class::LANE_PERMUTE | Class::GWS | Class::ADDTID | Class::D16)
        && !name.ends_with("_D16_HI")
    {
        name += "_gfx9";
    }
    name
}

fn line(step: &Step, (opcode, mut operands): Parsed) -> String {
    let mut name = pseudo(&opcode, step);
    if step.is(Class::SMEM) && operands.iter().any(|it| it == "$sgpr_null") {
        name = name.replace("_SGPR", "_IMM");
        operands[2] = "0".into();
    }
    if step.is(Class::DPP) && step.family >= Family::Gfx101 {
        // Only the encoding has `fi`.
        operands.pop();
    }
    if step.sources().any(|it| it == Registers::SCRATCH_BASE) {
        // The assembler calls the pair by the name of its low half.
        operands.iter_mut().for_each(|it| *it = it.replace("_base_lo", "_base"));
    }
    let is_short = ["_e32", "_dpp"].iter().any(|it| name.ends_with(it)) || step.is(Class::DIV_FMAS);
    let is_unnamed = |it: &Access| {
        let is_mask = [Role::Mask, Role::CarryOut].contains(&it.role)
            || it.is_write && step.is(Class::COMPARE);
        it.role == Role::Implicit || is_short && is_mask
    };
    if step.class.contains(Class::D16 | Class::LOAD) {
        // The kept half is a last operand, which the assembler leaves blank or out.
        operands.truncate(if step.is(Class::DS) { 4 } else { operands.len() - 1 });
        operands.push(operands[0].clone());
    }
    let results = step.accesses.iter().filter(|it| it.is_write && !is_unnamed(it)).count();
    // A swap writes both its operands, though one has no role of its own.
    let results = if name.contains("_SWAP_") { 2 } else { results };
    operands.iter_mut().take(results).for_each(|it| it.insert_str(0, "def "));
    let specials = [
        ("vcc", Registers::VCC),
        ("exec", Registers::EXEC),
        ("m0", Registers::M0),
        ("scc", Registers::SCC),
    ];
    for access in step.accesses.iter().filter(|it| is_unnamed(it)) {
        let Some((register, _)) = specials.iter().find(|it| it.1.overlaps(access.registers)) else {
            continue;
        };
        operands.push(format!("implicit{} ${register}", if access.is_write { "-def" } else { "" }));
    }
    if name.ends_with("_M0") {
        operands.push("implicit $m0".into());
    }
    if step.does(Operation::DenormMode) {
        operands.extend(["implicit $mode".into(), "implicit-def $mode".into()]);
    }
    let more = [
        (Class::VALU | Class::SETREG | Class::GETREG, "implicit $mode"),
        (Class::SETREG, "implicit-def $mode"),
        (Class::FLAT | Class::SCRATCH, "implicit $flat_scr"),
        (Class::MESSAGE | Class::V_NOP | Class::INVALIDATE, "implicit $exec"),
        (Class::MESSAGE, "implicit $m0"),
    ];
    operands.extend(more.iter().filter(|it| step.is(it.0)).map(|it| it.1.to_owned()));
    let memory = if step.is(Class::IMAGE) { " :: (load (s32))" } else { "" };
    format!("    {name} {}{memory}\n", operands.join(", "))
}

fn body(function: &Function, parsed: &mut impl Iterator<Item = Parsed>) -> String {
    let branches = function.steps.iter().filter(|it| it.is(Class::BRANCH));
    let starts: BTreeSet<usize> =
        branches.flat_map(|it| it.successors.clone()).chain([0]).collect();
    // The entry block may have no predecessor.
    let mut text = "  bb.0:\n".to_owned();
    for (at, (step, mut parsed)) in function.steps.iter().zip(parsed).enumerate() {
        if starts.contains(&at) {
            text += &format!("  bb.{}:\n", at + 1);
        }
        if step.is(Class::BRANCH) {
            parsed.1 = vec![format!("%bb.{}", step.successors.last().unwrap() + 1)];
        }
        text += &if step.does(Operation::End) {
            "    S_ENDPGM 0\n".to_owned()
        } else {
            line(step, parsed)
        };
    }
    text
}

/// The kernels with the waits and nops that LLVM 22 gives them. They may branch, but not call.
pub(super) fn complete(target: &str, kernels: &[Function], options: &str) -> Vec<Snippet> {
    let mut parsed = parse(target, kernels).into_iter();
    let document = |it: &Function| {
        let body = body(it, &mut parsed);
        format!(
            "---\nname: {}\nmachineFunctionInfo: {{ isEntryFunction: true }}\nbody: |\n{body}...\n",
            it.name
        )
    };
    let declaration =
        |it: &Function| format!("  define amdgpu_kernel void @{}() {{ ret void }}\n", it.name);
    let declarations: String = kernels.iter().map(declaration).collect();
    let module =
        format!("--- |\n{declarations}...\n") + &kernels.iter().map(document).collect::<String>();
    let options =
        format!("-x mir -start-before=si-insert-waitcnts -amdgpu-enable-delay-alu=0 {options}");
    let assembly = llvm::compile_ir(target, module.as_bytes(), &options);
    let snippet = |text: &str| {
        let code = text.split(".Lfunc_end").next().unwrap().lines().skip(1);
        let lines = code.map(|line| line.split(';').next().unwrap().trim());
        let is_code = |line: &&str| {
            line.starts_with(".LBB")
                || !line.is_empty() && !line.starts_with('.') && !line.ends_with(':')
        };
        Snippet::new(lines.filter(is_code), false)
    };
    assembly.split(",@function").skip(1).map(snippet).collect()
}
