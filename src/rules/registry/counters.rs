//! The rules on wait counters.

use crate::rules::targets::*;

rules! {
    group: Counter;

    LOAD_RAW "load-raw" EVERY, "a register is read before the load that fills it has finished";
    LOAD_WAW "load-waw" EVERY, "a register is written while a load into it is in flight";
    FLAT_BOTH_COUNTERS "flat-both-counters" GFX7.to(GFX13), "a wait holds only if a flat access goes to one kind of memory";
    D16_PARTIAL_WRITE "d16-partial-write" GFX9.to(GFX125), "one half of a VGPR is used while a load fills the other";
    STORE_DATA_LOCK "store-data-lock" GFX6, "a store's data is overwritten before the store has read it";
    EXPORT_SOURCE_LOCK "export-source-lock" GFX6.to(GFX120).and(GFX13), "a source of an export or GDS operation is overwritten too early";
    GDS_ORDERED "gds-ordered" GFX6.to(GFX11), "a wave sync or ordered count overlaps other work";
    SMEM_LOAD_VMEM_STORE "smem-load-vmem-store" EVERY, "a vector store may overtake a scalar load of the same address";
    CALLEE_ENTRY_WAIT "callee-entry-wait" EVERY, "a function starts work before waiting for its caller's operations";
    RETURN_WAIT "return-wait" EVERY, "a function returns with operations in flight";
    VCCZ_SMEM "vccz-smem" GFX6.to(GFX7), "a branch tests VCCZ, which a scalar load may have spoiled";
    VCCZ_PARTIAL_WRITE "vccz-partial-write" GFX6.to(GFX9), "a branch tests VCCZ after a write to half of VCC left it stale";
    BARRIER_DRAIN "barrier-drain" GFX6.to(GFX908), "a barrier is reached with operations in flight";
    BARRIER_MEMORY_WAIT "barrier-memory-wait" EVERY, "a barrier is reached with a memory access in flight that another wave may depend on";
    BARRIER_SCC "barrier-scc" GFX120.to(GFX13), "SCC is used before a barrier instruction has delivered it";
    INVALIDATE_AFTER_LOADS "invalidate-after-loads" GFX6.to(GFX11), "a cache is invalidated, or GS_DONE sent, with vector memory in flight";
    WRITEBACK_WAIT "writeback-wait" GFX90A.to(GFX950).and(GFX120.to(GFX13)), "a release goes ahead before its cache write-back has finished";
    DEALLOC_SCRATCH_STORE "dealloc-scratch-store" GFX11.to(GFX13), "the wave frees its VGPRs with a scratch store in flight";
    SCALAR_STORE_FLUSH "scalar-store-flush" GFX8.to(GFX101), "the wave ends with scalar stores still in the cache";
    SCALAR_STORE_LOAD "scalar-store-load" GFX101, "a scalar load may overtake a scalar store to the same address";
    SYSTEM_STORE_DRAIN "system-store-drain" GFX120, "a system-scope store starts with other operations in flight";
    XCNT_SOURCE_WAR "xcnt-source-war" GFX125, "a source is overwritten while its memory access may still be replayed";
    XCNT_DRAIN "xcnt-drain" GFX125, "an atomic starts while earlier accesses may still be replayed";
    EXPERT_VALU_RESULT "expert-valu-result" GFX120.to(GFX13), "in expert mode, a memory instruction uses a VGPR that a VALU is not done with";
    EXPERT_SOURCE_WAR "expert-source-war" GFX120.to(GFX13), "in expert mode, a VGPR is overwritten before a memory instruction has read it";
}
