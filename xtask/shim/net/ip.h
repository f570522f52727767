// What Linux's samples/bpf uses of the kernel's internal <net/ip.h>.
struct vlan_hdr {
	__be16 h_vlan_TCI, h_vlan_encapsulated_proto;
};

#define ip_is_fragment(ip) (((ip)->frag_off & htons(0x3FFF)) != 0)
