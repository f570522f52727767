=== a mask in a register
; options: with=dead-code
    call 7
    r1 = 0xfffffff0 ll
    r0 &= r1
    exit
---
    call 7
    w0 &= -16
    exit

=== a mask and a shift
; options: kernel=5.10 with=dead-code
    call 7
    r1 = 0xf0000000 ll
    r0 &= r1
    r0 >>= 28
    exit
---
    call 7
    w0 >>= 28
    exit

=== the same for an old verifier
; options: with=dead-code
    call 7
    r1 = 0xf0000000 ll
    r0 &= r1
    r0 >>= 28
    exit
---
    call 7
    w0 &= -268435456
    r0 >>= 28
    exit
; masks: an older verifier would lose bounds that it may need (needs 5.10)

=== the same where it needs no bounds
; options: with=dead-code
.map counts
    call 7
    r1 = 0xf0000000 ll
    r0 &= r1
    r0 >>= 28
    *(u64 *)(r10 - 8) = r0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit
---
.map counts
    call 7
    w0 >>= 28
    *(u64 *)(r10 - 8) = r0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit

=== a mask with a hole stays
; options: kernel=6.12
    call 7
    w0 &= -1342177280
    r0 >>= 28
    exit
---
; unchanged

=== two masks
    call 7
    r0 &= 1020
    r0 &= 255
    w0 = w0
    exit
---
    call 7
    r0 &= 252
    exit

=== a mask that the shift repeats
    call 7
    r0 &= 255
    r0 <<= 56
    exit
---
    call 7
    r0 <<= 56
    exit

=== a mask before a swap
    call 7
    r0 &= 65535
    r0 = be16 r0
    exit
---
    call 7
    r0 = be16 r0
    exit

=== a mask after a swap bounds the value
; options: kernel=6.12
    call 7
    r0 = be16 r0
    r0 &= 65535
    exit
---
; unchanged
; masks: the verifier would lose bounds that it may need

=== unless nothing needs that
.map counts
    call 7
    r0 = be16 r0
    r0 &= 65535
    *(u64 *)(r10 - 8) = r0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit
---
.map counts
    call 7
    r0 = be16 r0
    *(u64 *)(r10 - 8) = r0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit

=== shifts
; options: kernel=6.12
    call 7
    r0 <<= 2
    r0 <<= 3
    r0 ^= 1
    r0 <<= 48
    r0 >>= 48
    r0 *= r0
    r0 <<= 32
    r0 >>= 40
    exit
---
    call 7
    r0 <<= 5
    r0 ^= 1
    r0 &= 65535
    r0 *= r0
    w0 >>= 8
    exit

=== shifts that add up to the width
    call 7
    r0 >>= 32
    r0 >>= 32
    exit
---
; unchanged

=== additions
    r1 = r10
    r1 += -16
    r1 += 4
    *(u32 *)(r1 + 0) = 0
    call 7
    r0 += 2147483647
    r0 += 1
    exit
---
    r1 = r10
    r1 += -12
    *(u32 *)(r1 + 0) = 0
    call 7
    r0 += 2147483647
    r0 += 1
    exit

=== the first result has another reader
    call 7
    r0 &= 1020
    *(u64 *)(r10 - 8) = r0
    r0 &= 255
    exit
---
; unchanged

=== after a 32-bit compare, it has the tighter one
; options: kernel=6.1
    call 7
    if w0 > 100 goto end
    w0 = w0
    r0 &= 255
end:
    exit
---
; unchanged
; masks: an older verifier would lose bounds that it may need (needs 6.8)

=== a clamp before a shift
    call 7
    if r0 > 63 goto end
    r0 &= 63
    r0 <<= 3
end:
    exit
---
; unchanged
