// From Linux 6.14 on, the verifier reads a constant key from the stack, and knows that a lookup in
// an array succeeds. It cannot read a key whose store is merged with that of its neighbour.

#include "common.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 4);
	__type(key, __u32);
	__type(value, __u64);
} array SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8);
	__type(key, __u32);
	__type(value, __u64);
} hash SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} events SEC(".maps");

SEC("xdp") int no_null_check(void *context)
{
	__u32 zero = 0, port = 80;
	__u64 *count = bpf_map_lookup_elem(&array, &zero);

	*count += 1;
	return bpf_map_lookup_elem(&hash, &port) ? XDP_DROP : XDP_PASS;
}

SEC("xdp") int null_check_of_another_lookup(void *context)
{
	__u32 zero = 0, one = 1;
	__u64 *other = bpf_map_lookup_elem(&hash, &zero);
	__u64 *count = bpf_map_lookup_elem(&array, &one);

	*count += 1;
	if (!other)
		return XDP_DROP;
	*other += 1;
	return XDP_PASS;
}

// The verifier never walks the null path, so that path need not be valid.

SEC("xdp") int null_path_leaks(void *context)
{
	__u32 zero = 0, port = 80;
	__u64 *event = bpf_ringbuf_reserve(&events, 8, 0);
	if (!event)
		return XDP_PASS;
	__u64 *count = bpf_map_lookup_elem(&array, &zero);
	if (!count)
		return XDP_PASS;
	*event = *count;
	bpf_ringbuf_submit(event, 0);
	bpf_map_delete_elem(&hash, &port);
	return XDP_PASS;
}

SEC("xdp") int null_path_goes_on(void *context)
{
	__u32 zero = 0, port = 80;
	__u64 *count = bpf_map_lookup_elem(&array, &zero);

	if (!count)
		bpf_printk("no counter");
	*count += 1;
	bpf_map_delete_elem(&hash, &port);
	return XDP_PASS;
}
