// From Linux 6.11 on, `r3 = r2; r3 += 8` leaves the two registers linked. Some verifiers, 6.12's
// among them, answer a compare of the sum by overwriting the bounds of r2 with worse ones.
// A program loads there if something cuts the link first, or restores the bounds afterwards.

#include "common.h"

#define BOUND "if r2 > 400 goto 9f;"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct state);
} states SEC(".maps");

static __always_inline struct state *find_state(void)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(&states, &key);
}

// What cuts the link: any other write to the sum, or a copy of it.

// Here it is the zero extension that clang puts after a 32-bit sum.
SEC("kprobe") int length_check(void *context)
{
	struct state *s = find_state();
	if (!s)
		return 0;
	__u32 length = s->word;
	if (length > 400)
		return 0;
	barrier_var(length);
	if (length + 8 > s->half)
		return 0;
	return bpf_probe_read_kernel(s->buffer, length, context);
}

WITH_STATE(extension_before_sum,
	   BOUND "r3 = r2; r3 <<= 32; r3 >>= 32; r3 += 8; if r3 > r7 goto 9f;" USE_R2_AS_SIZE)

WITH_STATE(extension_after_sum,
	   "r4 = *(u8 *)(r6 + 0); if r2 > r4 goto 9f;"
	   "r3 = r2; r3 += 8; r3 <<= 32; r3 >>= 32; if r3 > r7 goto 9f;" USE_R2_AS_SIZE)

WITH_STATE(copy_of_sum, BOUND "r3 = r2; r3 += 8; r4 = r3; if r4 > r7 goto 9f;" USE_R2_AS_SIZE)

WITH_STATE(second_addition, BOUND "r3 = r2; r3 += 8; r3 += 4; if r3 > r7 goto 9f;" USE_R2_AS_SIZE)

WITH_STATE(dead_spill_of_sum,
	   BOUND "r3 = r2; r3 += 8; *(u64 *)(r10 - 8) = r3; if r3 > r7 goto 9f;" USE_R2_AS_SIZE)

// `skb->len` is a number, though its neighbours in the context are pointers.
WITH_STATE(sum_of_context_field,
	   "r2 = *(u32 *)(r9 + 0);" BOUND
	   "r3 = r2; r3 += 8; r4 = r3; if r4 > r7 goto 9f;" USE_R2_AS_SIZE)

FUNCTION(compare_sum, "r0 = 0; r1 += 8; if r1 > 77 goto +1; r0 = 1; exit;")

WITH_STATE(extension_of_argument,
	   BOUND "r8 = r2; r1 = r8; r1 <<= 32; r1 >>= 32; call compare_sum; r2 = r8;" USE_R2_AS_SIZE)

// What restores the bounds: a mask, an extension or a test that changes nothing at run time.

SEC("kprobe") int mask_after_compare(void *context)
{
	struct state *s = find_state();
	if (!s)
		return 0;
	__u64 length = s->byte;
	if (length + 8 > s->word)
		return 0;
	asm volatile("%0 &= 0xff" : "+r"(length));
	return bpf_probe_read_kernel(s->buffer, length, context);
}

SEC("kprobe") int clamp_after_compare(void *context)
{
	struct state *s = find_state();
	if (!s)
		return 0;
	__u64 length = s->half;
	if (length > 400 || length + 8 > s->word)
		return 0;
	asm volatile("if %0 < 401 goto +1; %0 = 400" : "+r"(length));
	return bpf_probe_read_kernel(s->buffer, length, context);
}

WITH_STATE(extension_after_compare,
	   "r3 = r2; r3 += 4; if r3 > 11 goto 9f; r4 = r2; w2 = w4; r2 *= 2;" INDEX_BY(r2))

// The link also runs through the stack, into a callee and out of one.

WITH_STATE(sum_of_fill,
	   BOUND "*(u64 *)(r10 - 8) = r2; r3 = *(u64 *)(r10 - 8); r3 += 8; if r3 > r7 goto 9f;"
	   BOUND USE_R2_AS_SIZE)

WITH_STATE(spill_after_copy,
	   BOUND "r3 = r2; *(u64 *)(r10 - 8) = r2; r3 += 8; if r3 > r7 goto 9f;"
	   "r2 = *(u64 *)(r10 - 8);" BOUND USE_R2_AS_SIZE)

WITH_STATE(sum_in_callee,
	   BOUND "r8 = r2; r1 = r8; call compare_sum; if r8 > 400 goto 9f; r2 = r8;" USE_R2_AS_SIZE)

FUNCTION(add_eight, "r0 = r1; r0 += 8; exit;")

WITH_STATE(sum_as_result,
	   "r8 = r2; if r8 > 1000 goto 9f; r1 = r8; call add_eight; r2 = r8;"
	   BOUND "if r0 > r7 goto 9f;" BOUND USE_R2_AS_SIZE)
