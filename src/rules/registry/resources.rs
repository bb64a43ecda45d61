//! The rules on code against its kernel descriptor, and on values that nothing defines.

use crate::rules::targets::*;

rules! {
    group: Resource;

    UNALLOCATED_REGISTER "unallocated-register" EVERY, "a register lies outside the kernel's allocation";
    VGPR_AGPR_OVERLAP "vgpr-agpr-overlap" GFX90A.to(GFX950), "one register is used both as a VGPR and as an AGPR";
    VGPR_AFTER_DEALLOC "vgpr-after-dealloc" GFX11.to(GFX13), "a VGPR is used after the wave has freed its VGPRs";
    UNALLOCATED_SCRATCH "unallocated-scratch" EVERY, "an access goes to scratch memory that the kernel does not have";
    LDS_OUT_OF_BOUNDS "lds-out-of-bounds" EVERY, "an access goes past the end of the kernel's LDS";
    KERNARG_OUT_OF_BOUNDS "kernarg-out-of-bounds" EVERY, "a value is loaded from past the end of the kernel's arguments";
    WAVE_SIZE "wave-size" GFX101.to(GFX13), "the code is written for another wave size than the descriptor gives";
    WORK_ITEM_ID "work-item-id" GFX90A.to(GFX950).and(GFX11.to(GFX13)), "the code uses a work-item ID that the descriptor does not ask for";
    DESCRIPTOR_MISMATCH "descriptor-mismatch" EVERY, "the descriptor disagrees with itself or with the metadata note";
    MISSING_ENDPGM "missing-endpgm" EVERY, "execution runs off the end of the kernel";
    LATE_EXEC_RESTORE "late-exec-restore" EVERY, "a copy or memory access comes before EXEC is restored";
    UNDEFINED_VALUE "undefined-value" EVERY, "an undefined value is used";
}
