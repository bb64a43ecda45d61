//! Gives each callee the wave size of the kernels that call it. Only a kernel records its own.

use super::{Kind, Program, extents};

pub(super) fn assign(program: &mut Program<'_>) {
    let is_kernel = |kind| matches!(kind, Kind::Kernel(_));
    let mut kernels = program.extents.iter().filter(|extent| is_kernel(extent.kind));
    let Some(usual) = kernels.next().map(|kernel| kernel.wave_size) else { return };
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
