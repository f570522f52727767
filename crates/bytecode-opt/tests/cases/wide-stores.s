=== four bytes of one register
; options: with=dead-code
    r6 = *(u32 *)(r1 + 0)
    call 7
    r2 = r0
    r2 >>= 24
    *(u8 *)(r6 + 4) = r2
    r2 = r0
    r2 >>= 16
    *(u8 *)(r6 + 3) = r2
    r2 = r0
    r2 >>= 8
    *(u8 *)(r6 + 2) = r2
    *(u8 *)(r6 + 1) = r0
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u32 *)(r6 + 1) = r0
    r0 = 0
    exit

=== eight bytes into a map
; options: with=dead-code
.data event
    r6 = event ll
    call 5
    r2 = r0
    r2 >>= 56
    *(u8 *)(r6 + 10) = r2
    r2 = r0
    r2 >>= 48
    *(u8 *)(r6 + 9) = r2
    r2 = r0
    r2 >>= 40
    *(u8 *)(r6 + 8) = r2
    r2 = r0
    r2 >>= 32
    *(u8 *)(r6 + 7) = r2
    r2 = r0
    r2 >>= 24
    *(u8 *)(r6 + 6) = r2
    r2 = r0
    r2 >>= 16
    *(u8 *)(r6 + 5) = r2
    r2 = r0
    r2 >>= 8
    *(u8 *)(r6 + 4) = r2
    *(u8 *)(r6 + 3) = r0
    r0 = 0
    exit
---
.data event
    r6 = event ll
    call 5
    *(u64 *)(r6 + 3) = r0
    r0 = 0
    exit

=== shifted in place
; options: with=dead-code
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u8 *)(r6 + 0) = r0
    r0 >>= 8
    *(u8 *)(r6 + 1) = r0
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u16 *)(r6 + 0) = r0
    r0 = 0
    exit

=== a big-endian machine
; options: with=dead-code
.big_endian
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u8 *)(r6 + 1) = r0
    r0 >>= 8
    *(u8 *)(r6 + 0) = r0
    r0 = 0
    exit
---
.big_endian
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u16 *)(r6 + 0) = r0
    r0 = 0
    exit

=== the other byte order
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u8 *)(r6 + 1) = r0
    r0 >>= 8
    *(u8 *)(r6 + 0) = r0
    r0 = 0
    exit
---
; unchanged

=== a zero upper half
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 8)
    *(u32 *)(r6 + 0) = r0
    *(u32 *)(r6 + 4) = 0
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 8)
    *(u64 *)(r6 + 0) = r0
    r0 = 0
    exit

=== the stack, as far as it is aligned
; options: with=dead-code
.map counts
    call 7
    r2 = r0
    r2 >>= 24
    *(u8 *)(r10 - 3) = r2
    r2 = r0
    r2 >>= 16
    *(u8 *)(r10 - 4) = r2
    r2 = r0
    r2 >>= 8
    *(u8 *)(r10 - 5) = r2
    *(u8 *)(r10 - 6) = r0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit
---
.map counts
    call 7
    r2 = r0
    r2 >>= 16
    *(u16 *)(r10 - 4) = r2
    *(u16 *)(r10 - 6) = r0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit
; wide-stores: the wider access might be misaligned

=== a load in between
    r6 = *(u32 *)(r1 + 0)
    call 7
    *(u8 *)(r6 + 0) = r0
    r3 = *(u8 *)(r6 + 1)
    r0 >>= 8
    *(u8 *)(r6 + 1) = r0
    r0 = r3
    exit
---
; unchanged
; wide-stores: another access or a call lies between the parts

=== a flag that another CPU reads keeps its place
.data shared
    r6 = shared ll
    call 7
    *(u8 *)(r6 + 0) = r0
    *(u8 *)(r6 + 2) = 1
    r0 >>= 8
    *(u8 *)(r6 + 1) = r0
    r0 = 0
    exit
---
; unchanged
; wide-stores: another access or a call lies between the parts

=== a byte that the verifier remembers
    call 7
    r2 = r0
    r2 >>= 8
    *(u8 *)(r10 - 7) = r2
    *(u8 *)(r10 - 8) = r0
    r0 = *(u8 *)(r10 - 8)
    exit
---
; unchanged
; wide-stores: the verifier would lose bounds that it may need

=== a packet pointer has an upper half
.data seen align 8
    r2 = seen ll
    r1 = *(u32 *)(r1 + 0)
    *(u32 *)(r2 + 0) = r1
    *(u32 *)(r2 + 4) = 0
    r0 = 0
    exit
---
; unchanged
