=== four bytes of a packet
    r6 = *(u32 *)(r1 + 0)
    r3 = *(u8 *)(r6 + 1)
    r3 <<= 8
    r2 = *(u8 *)(r6 + 0)
    r3 |= r2
    r2 = *(u8 *)(r6 + 2)
    r2 <<= 16
    r0 = *(u8 *)(r6 + 3)
    r0 <<= 24
    r0 |= r2
    r0 |= r3
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 0)
    exit

=== two halves
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 6)
    r0 <<= 32
    r2 = *(u32 *)(r6 + 2)
    r0 |= r2
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u64 *)(r6 + 2)
    exit

=== network order keeps its bounds
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 1)
    r0 |= r2
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    r0 = be16 r0
    r0 &= 65535
    exit

=== network order, where no bounds are needed
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 1)
    r0 |= r2
    *(u16 *)(r6 + 8) = r0
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    r0 = be16 r0
    *(u16 *)(r6 + 8) = r0
    r0 = 0
    exit

=== a big-endian machine
.big_endian
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 1)
    r0 |= r2
    exit
---
.big_endian
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    exit

=== the upper half of a word
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 2)
    r2 <<= 16
    r0 = *(u8 *)(r6 + 3)
    r0 <<= 24
    r0 |= r2
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 2)
    r0 <<= 16
    exit

=== a byte that has another use is read again
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 1)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 0)
    r0 |= r2
    *(u8 *)(r10 - 1) = r2
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    r2 = *(u8 *)(r6 + 0)
    *(u8 *)(r10 - 1) = r2
    exit

=== but not from a map
.data shared
    r6 = shared ll
    r0 = *(u8 *)(r6 + 1)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 0)
    r0 |= r2
    *(u8 *)(r10 - 1) = r2
    exit
---
; unchanged
; wide-loads: some of the loads from shared memory would be dropped or repeated

=== the last load overwrites the pointer
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 0)
    r6 = *(u8 *)(r6 + 1)
    r6 <<= 8
    r6 |= r2
    r0 = r6
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r6 = *(u16 *)(r6 + 0)
    r0 = r6
    exit

=== bytes that are not neighbours
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 2)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 0)
    r0 |= r2
    exit
---
; unchanged

=== a store in between, through another pointer
    r6 = *(u32 *)(r1 + 0)
    r7 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 1)
    r0 <<= 8
    *(u8 *)(r7 + 0) = 1
    r2 = *(u8 *)(r6 + 0)
    r0 |= r2
    exit
---
; unchanged
; wide-loads: another access or a call lies between the parts

=== the context keeps its widths
    r0 = *(u8 *)(r1 + 49)
    r0 <<= 8
    r2 = *(u8 *)(r1 + 48)
    r0 |= r2
    exit
---
; unchanged
; wide-loads: the pointer may lead to the context or a kernel object, where widths are fixed

=== strict alignment
; options: strict
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 1)
    r0 <<= 8
    r2 = *(u8 *)(r6 + 0)
    r0 |= r2
    exit
---
; unchanged
; wide-loads: the wider access might be misaligned

=== the stack, for speed
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r10 - 7)
    r0 <<= 8
    r2 = *(u8 *)(r10 - 8)
    r0 |= r2
    *(u16 *)(r6 + 0) = r0
    r0 = 0
    exit
---
; unchanged
; wide-loads: it would cost run time, and the goal is speed

=== the stack, for size
; options: size
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r10 - 7)
    r0 <<= 8
    r2 = *(u8 *)(r10 - 8)
    r0 |= r2
    *(u16 *)(r6 + 0) = r0
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r10 - 8)
    *(u16 *)(r6 + 0) = r0
    r0 = 0
    exit

=== the stack, misaligned
; options: size
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r10 - 6)
    r0 <<= 8
    r2 = *(u8 *)(r10 - 7)
    r0 |= r2
    *(u16 *)(r6 + 0) = r0
    r0 = 0
    exit
---
; unchanged
; wide-loads: the wider access might be misaligned

=== the stack, where the verifier may know the bytes
; options: size
    r0 = *(u8 *)(r10 - 7)
    r0 <<= 8
    r2 = *(u8 *)(r10 - 8)
    r0 |= r2
    exit
---
; unchanged
; wide-loads: the verifier would lose bounds that it may need
