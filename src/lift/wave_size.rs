//! Gives each callee the wave size of the kernels that call it. Only a kernel records its own.

use wavemend_decoder::{Access, Class, Family, Operation, Registers, WaveSize};

use super::{Extent, Kind, Program, extents};

pub(super) fn assign(program: &mut Program<'_>) {
    let is_kernel = |kind| matches!(kind, Kind::Kernel(_));
    let mut kernels = program.extents.iter().filter(|extent| is_kernel(extent.kind));
    let Some(usual) = kernels.next().map(|kernel| kernel.wave_size) else { return infer(program) };
    let all_agree = kernels.all(|kernel| kernel.wave_size == usual);

    let mut is_known: Vec<bool> = program.extents.iter().map(|it| is_kernel(it.kind)).collect();
    for extent in program.extents.iter_mut().filter(|extent| !is_kernel(extent.kind)) {
        extent.wave_size = usual;
    }
    if all_agree || !is_known.contains(&false) {
        return;
    }

    let mut callers: Vec<usize> = (0..is_known.len()).filter(|&at| is_known[at]).collect();
    while let Some(caller) = callers.pop() {
        let extent = &program.extents[caller];
        let wave_size = extent.wave_size;
        for target in extents::possible_callees(extent, &program.lift(extent)) {
            let target = program.object.got_entry(target).unwrap_or(target);
            let Some(callee) = program.position_of(target) else { continue };
            if !std::mem::replace(&mut is_known[callee], true) {
                program.extents[callee].wave_size = wave_size;
                callers.push(callee);
            }
        }
    }
}

/// With no kernel, the first instruction that works on EXEC shows how wide that is.
fn infer(program: &mut Program<'_>) {
    if !(Family::Gfx101..Family::Gfx125).contains(&program.object.target().processor.family()) {
        return;
    }
    match program.extents.iter().find_map(|extent| shown_by(program, extent)) {
        Some(size) => program.extents.iter_mut().for_each(|extent| extent.wave_size = size),
        None => program.is_wave_size_assumed = true,
    }
}

fn shown_by(program: &Program<'_>, extent: &Extent<'_>) -> Option<WaveSize> {
    let function = program.lift(extent);
    let is_exec = |write: &&Access| write.registers.first() == Registers::EXEC.first();
    let mut steps = function.live_steps().map(|(_, step)| step).filter(|it| it.is(Class::SALU));
    steps.find_map(|step| match function.writes(step).find(is_exec)?.registers.count() {
        2 => Some(WaveSize::Wave64),
        // Wave64 code may set each half apart.
        _ => (step.operation != Operation::Move).then_some(WaveSize::Wave32),
    })
}
