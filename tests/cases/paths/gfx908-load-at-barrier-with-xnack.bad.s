// mcpu: gfx908
// mattr: +xnack
// With XNACK on the load may fault, and the wave cannot leave the barrier to replay it.
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_load_dwordx2 s[4:5], s[0:1], 0x0
	v_lshlrev_b32 v1, 2, v0
	s_waitcnt lgkmcnt(0)
	global_load_dword v2, v1, s[4:5]
	s_barrier  // FAULT
	s_waitcnt vmcnt(0)
	v_add_u32 v2, 1, v2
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
	.end_amdhsa_kernel
