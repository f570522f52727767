// Supplies the maps, symbols and BTF of generated programs. Every function's code is replaced.

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

struct region { __u64 words[4]; };
struct window { __u64 words[2]; };

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, struct region);
} table SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16);
	__type(key, __u32);
	__type(value, struct region);
} flows SEC(".maps");

struct region shared = { { 1 } };
__u64 results[32];
const volatile __u64 setting[2] = { 5, 0x8000ff0700010300 };

__noinline int checked_alone(struct window *a, __u64 number, struct window *b)
{
	return a && b ? a->words[0] + b->words[0] + number : 0;
}

static __noinline long inner(volatile int *key)
{
	return *key + setting[0];
}

static __noinline long outer(volatile int *key)
{
	return inner(key) + shared.words[0]++ + results[0]++;
}

static __noinline long advance_cursor(volatile int *key)
{
	return (*key)++;
}

static long callback(__u64 index, void *key)
{
	return !bpf_map_lookup_elem(&table, key) || !bpf_map_lookup_elem(&flows, key);
}

SEC("xdp") int xdp_entry(struct xdp_md *context)
{
	int key = 0;

	bpf_loop(1, callback, &key, 0);
	return outer(&key) + advance_cursor(&key);
}

SEC("tc") int tc_entry(struct __sk_buff *context)
{
	return 0;
}
