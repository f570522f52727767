// Maps whose keys and values have every shape that a table file can spell.
typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;

#define SEC(name) __attribute__((section(name), used))
#define NUMBER(name, value) int (*name)[value]
#define MAP(name, kind, size, flags, key_type, value_type) \
	struct {                                           \
		NUMBER(type, kind);                        \
		NUMBER(max_entries, size);                 \
		NUMBER(map_flags, flags);                  \
		typeof(key_type) *key;                     \
		typeof(value_type) *value;                 \
	} name SEC(".maps")

enum colour { RED = 1, GREEN, BLUE = -3 };

struct prefix {
	__u32 length;
	__u8 address[16];
};

struct everything {
	__be32 address;
	__be16 port;
	__u8 mac[6];
	char name[8];
	char letter;
	signed char small;
	_Bool flag;
	enum colour colour;
	long long negative;
	__u32 low : 3, high : 9;
	int signed_bits : 5;
	enum colour shade : 4;
	union {
		__u32 word;
		__u8 bytes[4];
	};
	union {
		__u16 half;
		__u64 whole;
	} either;
	struct {
		__u16 x, y;
	} points[2];
	void *pointer;
	unsigned __int128 wide;
};

MAP(records, 1, 8, 0, __u32, struct everything);
MAP(prefixes, 11, 8, 1, struct prefix, __u64);
MAP(counters, 6, 2, 0, __u32, __u64);
MAP(texts, 2, 2, 0, __u32, char[4]);

struct {
	NUMBER(type, 5);
	NUMBER(max_entries, 4);
	NUMBER(key_size, 20);
	NUMBER(value_size, 3);
} untyped_per_cpu SEC(".maps");

struct {
	NUMBER(type, 1);
	NUMBER(max_entries, 4);
	NUMBER(key_size, 4);
	NUMBER(value_size, 2);
} untyped SEC(".maps");

struct {
	NUMBER(type, 1);
	NUMBER(max_entries, 4);
	NUMBER(key_size, 4);
	NUMBER(value_size, 18);
} untyped_long SEC(".maps");

struct inner {
	NUMBER(type, 1);
	NUMBER(max_entries, 4);
	__u32 *key;
	__u32 *value;
} first SEC(".maps");

struct {
	NUMBER(type, 12);
	NUMBER(max_entries, 4);
	__u32 *key;
	struct inner *values[];
} outer SEC(".maps") = {.values = {&first}};

const volatile __u32 setting = 7;
const volatile __u16 other_setting = 1;
__u64 total;

SEC("xdp") int second(void *context)
{
	return 1;
}

struct {
	NUMBER(type, 3);
	NUMBER(max_entries, 4);
	__u32 *key;
	int (*values[])(void *);
} jumps SEC(".maps") = {.values = {[1] = second}};

SEC("xdp") int entry(void *context)
{
	total += setting + other_setting;
	return 2;
}
