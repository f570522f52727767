=== an Ethernet address to the stack
.map counts
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 6)
    *(u8 *)(r10 - 8) = r2
    r2 = *(u8 *)(r6 + 7)
    *(u8 *)(r10 - 7) = r2
    r2 = *(u8 *)(r6 + 8)
    *(u8 *)(r10 - 6) = r2
    r2 = *(u8 *)(r6 + 9)
    *(u8 *)(r10 - 5) = r2
    r2 = *(u8 *)(r6 + 10)
    *(u8 *)(r10 - 4) = r2
    r2 = *(u8 *)(r6 + 11)
    *(u8 *)(r10 - 3) = r2
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit
---
.map counts
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u32 *)(r6 + 6)
    *(u32 *)(r10 - 8) = r2
    r2 = *(u16 *)(r6 + 10)
    *(u16 *)(r10 - 4) = r2
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit

=== within a packet
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 6)
    *(u8 *)(r6 + 0) = r2
    r2 = *(u8 *)(r6 + 7)
    *(u8 *)(r6 + 1) = r2
    r2 = *(u8 *)(r6 + 8)
    *(u8 *)(r6 + 2) = r2
    r2 = *(u8 *)(r6 + 9)
    *(u8 *)(r6 + 3) = r2
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u32 *)(r6 + 6)
    *(u32 *)(r6 + 0) = r2
    r0 = 0
    exit

=== all loads first
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 0)
    r3 = *(u8 *)(r6 + 1)
    *(u8 *)(r6 + 2) = r3
    *(u8 *)(r6 + 1) = r2
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    *(u16 *)(r6 + 1) = r2
    r0 = 0
    exit

=== a copy that feeds itself
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 0)
    *(u8 *)(r6 + 1) = r2
    r2 = *(u8 *)(r6 + 1)
    *(u8 *)(r6 + 2) = r2
    r0 = 0
    exit
---
; unchanged
; wide-copies: another access or a call lies between the parts

=== pointers that may be the same
    r6 = *(u32 *)(r1 + 0)
    r7 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 0)
    *(u8 *)(r7 + 0) = r2
    r2 = *(u8 *)(r6 + 1)
    *(u8 *)(r7 + 1) = r2
    r0 = 0
    exit
---
; unchanged
; wide-copies: another access or a call lies between the parts

=== a byte that has another use
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 6)
    *(u8 *)(r6 + 0) = r2
    r2 = *(u8 *)(r6 + 7)
    *(u8 *)(r6 + 1) = r2
    r0 = r2
    exit
---
; unchanged

=== words of a map that would be misaligned
.map counts
    r6 = *(u32 *)(r1 + 0)
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r2 = *(u32 *)(r0 + 4)
    *(u32 *)(r6 + 0) = r2
    r2 = *(u32 *)(r0 + 8)
    *(u32 *)(r6 + 4) = r2
out:
    r0 = 0
    exit
---
; unchanged
; wide-copies: another CPU might see a misaligned access to shared memory in parts

=== from the stack, for speed
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r10 - 8)
    *(u8 *)(r6 + 0) = r2
    r2 = *(u8 *)(r10 - 7)
    *(u8 *)(r6 + 1) = r2
    r0 = 0
    exit
---
; unchanged
; wide-copies: it would cost run time, and the goal is speed

=== from the stack, for size
; options: size
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r10 - 8)
    *(u8 *)(r6 + 0) = r2
    r2 = *(u8 *)(r10 - 7)
    *(u8 *)(r6 + 1) = r2
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r10 - 8)
    *(u16 *)(r6 + 0) = r2
    r0 = 0
    exit
