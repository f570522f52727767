// What the test programs share. Those that need an exact sequence of instructions are in assembly.

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

// Numbers that the verifier knows only by their width, and room for an access that needs bounds.
struct state {
	__u8 byte;
	__u16 half;
	__u32 word;
	char buffer[512];
};

struct state state;

#define PROGRAM(name, code) \
	SEC("tc") __attribute__((naked)) int name(void) { asm volatile(code); }

#define FUNCTION(name, code) \
	static __attribute__((naked, noinline, used)) long name(void) { asm volatile(code); }

// Starts with the context in r9, `state` in r6, its `half` in r7 and its `word` in r2.
// The code leaves by its end or by the label 9.
#define WITH_STATE(name, code) \
	PROGRAM(name, "r9 = r1; r6 = state ll; r7 = *(u16 *)(r6 + 2); r2 = *(u32 *)(r6 + 4);" \
		      code "9: r0 = 0; exit;")

// Loads only if the verifier knows that the register is at most 511.
#define INDEX_BY(reg) "r6 += " #reg "; *(u8 *)(r6 + 8) = r7;"

// Calls bpf_probe_read_kernel, which needs the upper bound of all 64 bits.
#define USE_R2_AS_SIZE "r1 = r6; r1 += 8; r3 = 0; call 113;"

// `if rN & 1 goto +1`, which clang 19 assembles only for -mcpu=v4.
#define SKIP_IF_ODD(n) ".byte 0x45, " #n ", 1, 0, 1, 0, 0, 0;"
