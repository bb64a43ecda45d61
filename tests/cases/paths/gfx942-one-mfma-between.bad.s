// mcpu: gfx942
// mattr: -xnack
// The second MFMA starts after the four passes of the first. That gives 4 wait states of 7.
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_load_dwordx2 s[4:5], s[0:1], 0x0
	v_lshlrev_b32 v1, 2, v0
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v2, v0
	v_mov_b32 v3, v0
	s_nop 1
	v_mfma_f32_16x16x16_f16 v[4:7], v[2:3], v[2:3], 0
	v_mfma_f32_16x16x16_f16 v[8:11], v[2:3], v[2:3], 0
	v_add_f32 v0, 1.0, v4  // FAULT
	global_store_dword v1, v0, s[4:5]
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
