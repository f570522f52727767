=== operands become immediates
; options: with=dead-code
    call 7
    r1 = 5
    r0 += r1
    r2 = 9
    if r2 > r0 goto end
    r0 = 1
end:
    exit
---
    call 7
    r0 += 5
    if r0 < 9 goto L2
    r0 = 1
L2:
    exit

=== arithmetic is computed
; options: with=dead-code
    r0 = 6
    r0 *= 7
    r0 = be16 r0
    r0 = -r0
    exit
---
    r0 = -10752
    exit

=== a 32-bit value takes one slot
    r0 = 0xdeadbeef ll
    exit
---
    w0 = -559038737
    exit

=== a 64-bit value stays
    r1 = 0x1deadbeef ll
    r0 = r1
    exit
---
; unchanged

=== bit 31 makes no 64-bit immediate
    call 7
    w1 = -1
    r0 += r1
    exit
---
; unchanged

=== the verifier refuses these immediates
    call 7
    r1 = 0
    r0 /= r1
    r2 = 64
    r0 <<= r2
    exit
---
; unchanged

=== a register that already holds the value
    r1 = 0
    *(u64 *)(r10 - 8) = r1
    r1 = 0
    r0 = r1
    exit
---
    r1 = 0
    *(u64 *)(r10 - 8) = r1
    r0 = 0
    exit

=== a call overwrites it
    r1 = 0
    call 7
    r1 = 0
    r0 += r1
    exit
---
    r1 = 0
    call 7
    r1 = 0
    exit

=== neutral operands
; options: with=dead-code
    call 7
    r0 += 0
    r0 *= 1
    r1 = 0
    r1 |= r0
    r0 = r1
    exit
---
    call 7
    r1 = r0
    r0 = r1
    exit

=== a 32-bit addition of zero clears the upper half
    call 5
    w0 += 0
    exit
---
; unchanged

=== through the stack
; options: kernel=5.10
    r1 = 7
    *(u64 *)(r10 - 8) = r1
    call 7
    r0 = *(u64 *)(r10 - 8)
    exit
---
    r1 = 7
    *(u64 *)(r10 - 8) = r1
    call 7
    r0 = 7
    exit

=== a helper may write the slot
; options: kernel=6.12
    r1 = 7
    *(u64 *)(r10 - 8) = r1
    r1 = r10
    r1 += -8
    r2 = 8
    call 16
    r0 = *(u64 *)(r10 - 8)
    exit
---
; unchanged

=== a relocated offset stays in its register
    call 35
    r1 = 8 @core
    r0 += r1
    exit
---
; unchanged

=== the slot of a tail call stays beside it
.object_map jumps
    r3 = 2
    *(u64 *)(r10 - 8) = r3
    r2 = jumps ll
    r3 = 2
    call 12
    r0 = 0
    exit
---
; unchanged

=== the test of a setting stays as the loader finds it
.setting level
    r1 = level ll
    r0 = *(u8 *)(r1 + 0)
    r2 = 3
    if r0 > r2 goto end
    r0 = 1
end:
    exit
---
; unchanged

=== a number less itself
    call 7
    r0 -= r0
    exit
---
    call 7
    r0 = 0
    exit
