// mcpu: gfx942
// mattr: -xnack
// The SALU writes s7, so the multiply still reads the result of the lane read.
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_load_dwordx2 s[4:5], s[0:1], 0x0
	v_lshlrev_b32 v1, 2, v0
	s_waitcnt lgkmcnt(0)
	v_readlane_b32 s6, v0, 1
	s_mul_i32 s7, s6, 24
	v_mul_lo_u32 v2, v0, s6  // FAULT
	global_store_dword v1, v2, s[4:5]
	s_endpgm
.Lk_end:
	.size k, .Lk_end-k

	.rodata
	.p2align 6
	.amdhsa_kernel k
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_kernarg_size 64
		.amdhsa_next_free_vgpr 16
		.amdhsa_next_free_sgpr 24
		.amdhsa_accum_offset 16
	.end_amdhsa_kernel
