//! What kind of instruction something is.

bitflags::bitflags! {
    /// The unit that runs an instruction, and the properties that counter and hazard rules ask about.
    #[derive(Copy, Clone, PartialEq, Eq, Hash, Debug, Default)]
    pub struct Class: u128 {
        /// A scalar ALU or control instruction: SOP1, SOP2, SOPC, SOPK or SOPP.
        const SALU = 1 << 0;
        /// In the SOPP format.
        const SOPP = 1 << 1;
        /// A vector ALU instruction, matrix and interpolation included. Never an LDS DMA.
        const VALU = 1 << 2;
        /// In the scalar memory format.
        const SMEM = 1 << 3;
        /// A typed or untyped buffer instruction.
        const BUFFER = 1 << 4;
        /// An image instruction.
        const IMAGE = 1 << 5;
        /// A `flat_*` instruction, whose address may be in any memory.
        const FLAT = 1 << 6;
        /// A flat-encoded instruction for global memory.
        const GLOBAL = 1 << 7;
        /// A flat-encoded instruction for private memory.
        const SCRATCH = 1 << 8;
        /// An LDS or GDS instruction.
        const DS = 1 << 9;
        /// An export.
        const EXPORT = 1 << 10;
        /// An LDS parameter or direct load, from gfx11.
        const LDS_DIRECT = 1 << 11;
        /// Any vector memory instruction. A union: test it with `intersects`.
        const VMEM = Self::BUFFER.bits() | Self::IMAGE.bits() | Self::FLAT.bits() | Self::GLOBAL.bits() | Self::SCRATCH.bits();
        /// Returns data from memory or copies it to LDS. Returning atomics too.
        const LOAD = 1 << 12;
        /// Changes memory: stores and all atomics.
        const STORE = 1 << 13;
        /// An atomic operation.
        const ATOMIC = 1 << 14;
        /// An atomic operation on floats.
        const FLOAT_ATOMIC = 1 << 15;
        /// Copies between memory and LDS, by its opcode or its `lds` bit.
        const LDS_DMA = 1 << 16;
        /// Counted by [`Counter::Async`](crate::Counter::Async).
        const ASYNC = 1 << 17;
        /// A tensor copy.
        const TENSOR = 1 << 18;
        /// A prefetch.
        const PREFETCH = 1 << 19;
        /// Uses the global data share, by its opcode or its `gds` bit.
        const GDS = 1 << 20;
        /// A global wave sync or ordered count.
        const GWS = 1 << 21;
        /// Adds the lane's number to its address.
        const ADDTID = 1 << 22;
        /// A DS instruction that touches no LDS: a permute, a swizzle or `ds_nop`.
        const LANE_PERMUTE = 1 << 23;
        /// `s_buffer_*`.
        const SCALAR_BUFFER = 1 << 24;
        /// Goes through the sampler: sample, gather, `get_lod` and MSAA load.
        const SAMPLER = 1 << 25;
        /// A ray intersection.
        const BVH = 1 << 26;
        /// An image instruction with extra words for its address registers.
        const NSA = 1 << 27;
        /// A load that fills half a register.
        const D16 = 1 << 28;
        /// Invalidates a vector cache.
        const INVALIDATE = 1 << 29;
        /// Writes a vector cache back.
        const WRITEBACK = 1 << 30;
        /// `s_dcache_wb*`.
        const SCALAR_WRITEBACK = 1 << 31;
        /// `s_memtime` and `s_memrealtime`.
        const TIMER = 1 << 32;
        /// `s_sendmsg*`.
        const MESSAGE = 1 << 33;
        /// `s_ttracedata*`.
        const TRACE = 1 << 34;
        /// In a DPP or DPP8 form.
        const DPP = 1 << 35;
        /// In an SDWA form.
        const SDWA = 1 << 36;
        /// Two operations issued together.
        const VOPD = 1 << 37;
        /// A transcendental operation.
        const TRANS = 1 << 38;
        /// Arithmetic on 64-bit floats.
        const DOUBLE = 1 << 39;
        /// `v_fma_f64` and `v_fmac_f64`.
        const FMA_F64 = 1 << 40;
        /// A vector comparison.
        const COMPARE = 1 << 41;
        /// A vector comparison that writes EXEC.
        const CMPX = 1 << 42;
        /// `v_div_fmas_*`.
        const DIV_FMAS = 1 << 43;
        /// `v_readlane_b32`.
        const READLANE = 1 << 44;
        /// `v_readfirstlane_b32`.
        const READFIRSTLANE = 1 << 45;
        /// `v_writelane_b32`.
        const WRITELANE = 1 << 46;
        /// `v_permlane*`.
        const PERMLANE = 1 << 47;
        /// `v_perm_pk16_*`.
        const PERM_PK16 = 1 << 48;
        /// `v_interp_*`.
        const INTERP = 1 << 49;
        /// A dot product.
        const DOT = 1 << 50;
        /// `v_nop`.
        const V_NOP = 1 << 51;
        /// A 64-bit vector shift.
        const SHIFT64 = 1 << 52;
        /// Writes a chosen part of its destination: SDWA `dst_sel`, a high `op_sel`, or a narrow conversion.
        const PARTIAL_DST = 1 << 53;
        /// `v_accvgpr_read_b32`.
        const ACC_READ = 1 << 54;
        /// `v_accvgpr_write_b32`.
        const ACC_WRITE = 1 << 55;
        /// An MFMA or SMFMAC.
        const MFMA = 1 << 56;
        /// An MFMA on 64-bit floats.
        const DGEMM = 1 << 57;
        /// An MFMA on the XDL unit: any but a DGEMM and, from gfx942, one with 32-bit float inputs.
        const XDL = 1 << 58;
        /// A WMMA or SWMMAC.
        const WMMA = 1 << 59;
        /// An SMFMAC or SWMMAC.
        const SPARSE = 1 << 60;
        /// A matrix instruction with scale operands.
        const SCALED = 1 << 61;
        /// Its register numbers are relative to M0.
        const MOVREL = 1 << 62;
        /// Waits on memory counters, or for idle.
        const WAIT = 1 << 63;
        /// Waits on dependency counters.
        const DEPCTR = 1 << 64;
        /// `s_nop`.
        const NOP = 1 << 65;
        /// Branches, jumps or calls.
        const BRANCH = 1 << 66;
        /// Writes a hardware register.
        const SETREG = 1 << 67;
        /// Reads a hardware register.
        const GETREG = 1 << 68;
        /// `s_barrier*`.
        const BARRIER = 1 << 69;
        /// Any other scalar instruction with an effect beyond its registers.
        const SYSTEM = 1 << 70;
        /// A prefix: followed by certain instructions, it decodes with them as one longer instruction.
        const PREFIX = 1 << 71;
        /// A 32-bit multiplication with a 64-bit addend and a carry-out.
        const MAD64 = 1 << 72;
        /// `v_pk_fma_f32`.
        const PK_FMA_F32 = 1 << 73;
        /// Before gfx11, a 16-bit result that leaves the other half of its VGPR as it was.
        const KEEPS_HALF = 1 << 74;
    }
}

/// The operations that analyses need to recognise.
///
/// The arithmetic ones are scalar or vector, as the [`Class`] says, and take their width from their operands. They are
/// never DPP, SDWA, dual, 16-bit or float instructions.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
#[non_exhaustive]
#[repr(u8)]
pub enum Operation {
    /// None of the others.
    Other,
    /// `s_endpgm*`.
    End,
    /// `s_code_end`.
    CodeEnd,
    /// `s_trap`.
    Trap,
    /// `s_rfe*`.
    ReturnFromTrap,
    /// `s_branch`.
    Branch,
    /// Branches if SCC is 0.
    BranchScc0,
    /// Branches if SCC is 1.
    BranchScc1,
    /// Branches if VCC is zero.
    BranchVccz,
    /// Branches unless VCC is zero.
    BranchVccnz,
    /// Branches if EXEC is zero.
    BranchExecz,
    /// Branches unless EXEC is zero.
    BranchExecnz,
    /// Any other conditional branch with an offset: debug branches, `s_cbranch_i_fork`, subvector loops.
    BranchOther,
    /// `s_cbranch_g_fork` and `s_cbranch_join`, whose targets are in registers.
    ForkJoin,
    /// Reads the address of the next instruction.
    GetPc,
    /// Jumps to the address in its source.
    SetPc,
    /// Calls the address in its source.
    SwapPc,
    /// `s_call`: calls by an offset.
    Call,
    /// Adds its source to the program counter.
    AddPc,
    /// `s_prefetch_*_pc_rel`.
    PrefetchPcRelative,
    /// A copy, to or from an accumulation register too.
    Move,
    /// `s_movrels` and `v_movrels`, whose source alone is relative to M0.
    MoveFromRelative,
    /// `s_movreld` and `v_movreld`, whose destination alone is relative to M0.
    MoveToRelative,
    /// An integer addition without carry-in.
    Add,
    /// An integer addition with carry-in.
    AddCarry,
    /// `src0 - src1`.
    Subtract,
    /// `src0 - src1` with borrow-in.
    SubtractBorrow,
    /// `s_sext_i32_i16`.
    SignExtend16,
    /// `s_abs_i32`.
    Absolute,
    /// `src0 & src1`.
    And,
    /// `!src0`.
    Not,
    /// `src0 << src1`.
    ShiftLeft,
    /// `src1 << src0`.
    ShiftLeftReversed,
    /// `v_lshrrev_b32`: the second source shifted right by the first.
    ShiftRightReversed,
    /// The low half of an integer product.
    Multiply,
    /// `s_cselect_*` and `v_cndmask_b32`.
    Select,
    /// Compares integers for equality, without writing EXEC.
    CompareEqual,
    /// Compares integers for inequality, without writing EXEC.
    CompareNotEqual,
    /// `s_setvskip`.
    SetVskip,
    /// `s_set_gpr_idx_on`.
    IndexingOn,
    /// `s_set_gpr_idx_off`.
    IndexingOff,
    /// `s_set_gpr_idx_idx`.
    IndexingIndex,
    /// `s_set_gpr_idx_mode`.
    IndexingMode,
    /// `s_set_vgpr_msb`.
    SetVgprMsb,
    /// `s_clause`.
    Clause,
    /// `s_delay_alu`.
    DelayAlu,
    /// `s_denorm_mode`.
    DenormMode,
    /// `s_setprio`.
    SetPriority,
    /// `s_sethalt`.
    SetHalt,
    /// `s_version`.
    Version,
    /// `s_barrier`.
    Barrier,
    /// `s_barrier_signal`.
    BarrierSignal,
    /// `s_barrier_signal_isfirst`.
    BarrierSignalIsFirst,
    /// `s_barrier_wait`.
    BarrierWait,
    /// `buffer_invl2`, and `buffer_inv` on gfx942 and gfx950.
    InvalidateL2,
    /// `ds_nop`.
    DsNop,
    /// `ds_atomic_async_barrier_arrive_b64`.
    AsyncBarrierArrive,
}

impl Operation {
    /// Whether it only advises the scheduler about the instructions that follow.
    #[inline]
    pub fn is_hint(self) -> bool {
        matches!(self, Operation::Clause | Operation::DelayAlu)
    }
}
