// mcpu: gfx942
// mattr: -xnack
// The manual lists a global load to LDS among those that need a wait state after M0.
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	v_lshlrev_b32 v1, 2, v0
	s_waitcnt lgkmcnt(0)
	s_mov_b32 m0, 0x100
	global_load_lds_dword v1, s[4:5]  // FAULT
	s_waitcnt vmcnt(0)
	s_endpgm
.Lk_end:
	.size k, .Lk_end-k

	.rodata
	.p2align 6
	.amdhsa_kernel k
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_kernarg_size 64
		.amdhsa_group_segment_fixed_size 1024
		.amdhsa_next_free_vgpr 16
		.amdhsa_next_free_sgpr 24
		.amdhsa_accum_offset 16
	.end_amdhsa_kernel
