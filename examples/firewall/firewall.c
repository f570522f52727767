// SPDX-License-Identifier: MIT OR Apache-2.0
//
// An XDP firewall for IPv4. It drops packets from blocked networks and to closed
// ports, answers pings itself, counts its verdicts and reports what it drops.
//
// The file includes no headers, so any clang builds it anywhere:
//     clang --target=bpf -O2 -g -c firewall.c

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define SEC(name) __attribute__((section(name), used))
#define PACKED __attribute__((packed))
#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define MAP_NUMBER(name, value) int (*name)[value]
#define MAP_TYPE(name, type) type *name

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define net16(x) __builtin_bswap16(x)
#else
#define net16(x) (x)
#endif

// The kernel's interface.

enum { XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX, VERDICTS };
enum { MAP_HASH = 1, MAP_PERF_EVENT_ARRAY = 4, MAP_PERCPU_ARRAY = 6, MAP_LPM_TRIE = 11 };
enum { NO_PREALLOC = 1 };
#define CURRENT_CPU 0xffffffffULL

struct xdp_md {
	u32 data;
	u32 data_end;
};

static void *(*const map_lookup_elem)(void *map, const void *key) = (void *)1;
static long (*const perf_event_output)(void *context, void *map, u64 flags, void *data,
				       u64 size) = (void *)25;

// Headers are packed: after Ethernet's 14 bytes, nothing is aligned to more than two.

enum { ETHERTYPE_IPV4 = 0x0800, ETHERTYPE_VLAN = 0x8100 };
enum { PROTOCOL_ICMP = 1, PROTOCOL_TCP = 6, PROTOCOL_UDP = 17 };
enum { ICMP_ECHO_REPLY = 0, ICMP_ECHO_REQUEST = 8 };
enum { MORE_FRAGMENTS = 0x2000, FRAGMENT_OFFSET = 0x1fff };

struct ethernet {
	u8 destination[6];
	u8 source[6];
	u16 ethertype;
} PACKED;

struct vlan {
	u16 tag;
	u16 ethertype;
} PACKED;

struct ipv4 {
	u8 version_and_length;
	u8 service;
	u16 total_length;
	u16 id;
	u16 fragment;
	u8 ttl;
	u8 protocol;
	u16 checksum;
	u32 source;
	u32 destination;
} PACKED;

struct ports {
	u16 source;
	u16 destination;
} PACKED;

struct icmp {
	u8 type;
	u8 code;
	u16 checksum;
} PACKED;

// What user space sets and reads.

struct network {
	u32 prefix_length;
	u32 address;
};

struct service {
	u16 port; // in host byte order
	u16 protocol;
};

struct counter {
	u64 packets;
	u64 bytes;
};

enum reason { BLOCKED_NETWORK = 1, CLOSED_PORT, LOW_TTL };

struct drop_event {
	u8 reason;
	u8 protocol;
	u32 source;
	u32 destination;
	u16 source_port;
	u16 destination_port;
	u8 source_mac[6];
	u32 length;
} PACKED;

// Settings, which a loader may change before it loads the program.
const volatile u8 minimum_ttl = 2;
const volatile u8 answer_pings = 1;

// The values of both rule tables count the packets that the rule dropped.
struct {
	MAP_NUMBER(type, MAP_LPM_TRIE);
	MAP_NUMBER(max_entries, 1024);
	MAP_NUMBER(map_flags, NO_PREALLOC);
	MAP_TYPE(key, struct network);
	MAP_TYPE(value, u64);
} blocked SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 256);
	MAP_TYPE(key, struct service);
	MAP_TYPE(value, u64);
} closed SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, VERDICTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct counter);
} verdicts SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_PERF_EVENT_ARRAY);
	MAP_NUMBER(key_size, sizeof(u32));
	MAP_NUMBER(value_size, sizeof(u32));
} drops SEC(".maps");

static NOINLINE int count(u32 verdict, u32 length)
{
	struct counter *counter = map_lookup_elem(&verdicts, &verdict);

	if (counter) {
		counter->packets++;
		counter->bytes += length;
	}
	return verdict;
}

static INLINE int matches(void *rules, const void *key)
{
	u64 *hits = map_lookup_elem(rules, key);

	if (!hits)
		return 0;
	__sync_fetch_and_add(hits, 1);
	return 1;
}

static INLINE int answer_ping(struct ethernet *ethernet, struct ipv4 *ip, struct icmp *icmp)
{
	u32 requester = ip->source;
	u32 checksum = net16(icmp->checksum) + (ICMP_ECHO_REQUEST << 8);
	u8 mac[6];

	__builtin_memcpy(mac, ethernet->source, sizeof(mac));
	__builtin_memcpy(ethernet->source, ethernet->destination, sizeof(mac));
	__builtin_memcpy(ethernet->destination, mac, sizeof(mac));
	ip->source = ip->destination;
	ip->destination = requester;
	icmp->type = ICMP_ECHO_REPLY;
	icmp->checksum = net16((u16)(checksum + (checksum >> 16)));
	return XDP_TX;
}

static INLINE int filter(struct xdp_md *context, void *data, void *end)
{
	struct ethernet *ethernet = data;
	struct ipv4 *ip = (void *)(ethernet + 1);
	struct drop_event event = {};

	if ((void *)ip > end)
		return XDP_DROP;
	u16 ethertype = ethernet->ethertype;
	if (ethertype == net16(ETHERTYPE_VLAN)) {
		struct vlan *vlan = (void *)ip;

		ip = (void *)(vlan + 1);
		if ((void *)ip > end)
			return XDP_DROP;
		ethertype = vlan->ethertype;
	}
	if (ethertype != net16(ETHERTYPE_IPV4))
		return XDP_PASS;
	if ((void *)(ip + 1) > end)
		return XDP_DROP;
	u32 header_length = (ip->version_and_length & 0xf) * 4;
	if (ip->version_and_length >> 4 != 4 || header_length < sizeof(*ip))
		return XDP_DROP;

	void *payload = (void *)ip + header_length;
	u16 fragment = net16(ip->fragment);
	u8 protocol = ip->protocol;

	// Only a packet's first fragment has the ports.
	if ((protocol == PROTOCOL_TCP || protocol == PROTOCOL_UDP) && !(fragment & FRAGMENT_OFFSET)) {
		struct ports *ports = payload;

		if ((void *)(ports + 1) > end)
			return XDP_DROP;
		event.source_port = net16(ports->source);
		event.destination_port = net16(ports->destination);
	}

	struct network network = { .prefix_length = 32, .address = ip->source };
	struct service service = { .port = event.destination_port, .protocol = protocol };

	if (matches(&blocked, &network))
		event.reason = BLOCKED_NETWORK;
	else if (matches(&closed, &service))
		event.reason = CLOSED_PORT;
	else if (ip->ttl < minimum_ttl)
		event.reason = LOW_TTL;
	if (event.reason) {
		event.protocol = protocol;
		event.source = ip->source;
		event.destination = ip->destination;
		event.length = end - data;
		__builtin_memcpy(event.source_mac, ethernet->source, sizeof(event.source_mac));
		perf_event_output(context, &drops, CURRENT_CPU, &event, sizeof(event));
		return XDP_DROP;
	}

	if (answer_pings && protocol == PROTOCOL_ICMP &&
	    !(fragment & (MORE_FRAGMENTS | FRAGMENT_OFFSET))) {
		struct icmp *icmp = payload;

		if ((void *)(icmp + 1) > end)
			return XDP_DROP;
		if (icmp->type == ICMP_ECHO_REQUEST)
			return answer_ping(ethernet, ip, icmp);
	}
	return XDP_PASS;
}

SEC("xdp")
int firewall(struct xdp_md *context)
{
	void *data = (void *)(long)context->data;
	void *end = (void *)(long)context->data_end;

	return count(filter(context, data, end), end - data);
}

// perf_event_output is only open to programs under a licence that is compatible with the GPL.
char LICENSE[] SEC("license") = "Dual MIT/GPL";
