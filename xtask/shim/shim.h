// Linux's samples/bpf expects the kernel's internal headers. This file, forced in front of each
// sample, makes the UAPI headers stand in for them.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define htons bpf_htons
#define ntohs bpf_ntohs
#define htonl bpf_htonl
#define ntohl bpf_ntohl
#define cpu_to_be32 bpf_htonl
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#define max(a, b) ((a) > (b) ? (a) : (b))
#define __force
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
