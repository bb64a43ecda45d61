.function scale target=gfx1100 address=0x1600 hash=59bda0870d36ca3c
    s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)                          // 0x1600
    v_fma_f32 v0, v0, v1, v2                                         // 0x1604
    s_setpc_b64 s[30:31]                                             // 0x160c
.end_function

.function saxpy target=gfx1100 address=0x1700 hash=24ace66d2e4ec846
    s_clause 0x1                                                     // 0x1700
    s_load_b128 s[4:7], s[0:1], 0x8                                  // 0x1704
    s_load_b32 s2, s[0:1], null                                      // 0x170c
    v_lshlrev_b32_e32 v3, 2, v0                                      // 0x1714
    s_getpc_b64 s[0:1]                                               // 0x1718
    s_add_u32 s0, s0, rel_lo(scale)                                  // 0x171c
    s_addc_u32 s1, s1, rel_hi(scale)                                 // 0x1724
    s_mov_b32 s32, 0                                                 // 0x172c
    v_mov_b32 v20, s2
    s_waitcnt lgkmcnt(0)                                             // 0x1730
    v_mov_b32_e32 v0, s2                                             // 0x1734
    s_clause 0x1                                                     // 0x1738
    global_load_b32 v1, v3, s[4:5]                                   // 0x173c
    global_load_b32 v2, v3, s[6:7]                                   // 0x1744
    s_swappc_b64 s[30:31], s[0:1]                                    // 0x174c
    global_store_b32 v3, v0, s[6:7]                                  // 0x1750
    s_endpgm                                                         // 0x1758
.end_function

