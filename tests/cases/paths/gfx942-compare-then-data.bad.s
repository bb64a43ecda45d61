// mcpu: gfx942
// mattr: -xnack
// The result of the compare is read as data, and not as a mask.
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_load_dwordx2 s[4:5], s[0:1], 0x0
	v_lshlrev_b32 v1, 2, v0
	s_waitcnt lgkmcnt(0)
	v_cmp_lt_u32_e64 s[6:7], v0, 7
	v_add_u32 v2, 1, v0
	v_and_b32 v2, s6, v2  // FAULT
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
