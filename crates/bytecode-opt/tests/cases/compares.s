=== zero extension
; options: kernel=5.10
    call 7
    r0 <<= 32
    r0 >>= 32
    if r0 s> 5 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
    call 7
    if w0 > 5 goto L2
    r0 = 1
    exit
L2:
    r0 = 0
    exit

=== sign extension
; options: kernel=5.10
    call 7
    r0 <<= 32
    r0 s>>= 32
    if r0 s< -1 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
    call 7
    if w0 s< -1 goto L2
    r0 = 1
    exit
L2:
    r0 = 0
    exit

=== an old kernel
    call 7
    r0 <<= 32
    r0 >>= 32
    if r0 > 5 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
; unchanged
; compares: not every kernel of the target has the instruction (needs 5.10)

=== both operands
; options: kernel=6.12
    call 7
    r6 = r0
    call 7
    w0 = w0
    w1 = w6
    if r0 > r1 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
    call 7
    r6 = r0
    call 7
    r1 = r6
    if w0 > w1 goto L2
    r0 = 1
    exit
L2:
    r0 = 0
    exit

=== mixed extensions
; options: kernel=6.12
    call 7
    r6 = r0
    call 7
    w0 = w0
    r1 = (s32)r6
    if r0 > r1 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
; unchanged

=== a negative immediate is no zero-extended value
; options: kernel=6.12
    call 7
    w0 = w0
    if r0 == -1 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
; unchanged

=== the extended value lives on
; options: kernel=6.12
    call 7
    w0 = w0
    if r0 > 5 goto end
    r0 = 1
end:
    exit
---
; unchanged

=== a constant with bit 31
; options: kernel=6.12 with=constants,dead-code
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 12)
    r1 = 0xffffffff ll
    if r0 == r1 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 12)
    if w0 == -1 goto L2
    r0 = 1
    exit
L2:
    r0 = 0
    exit

=== a narrow operand that lives on
; options: kernel=5.10
    r6 = *(u32 *)(r1 + 0)
    call 7
    r2 = *(u8 *)(r6 + 0)
    w0 = w0
    if r2 > r0 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
; unchanged
; compares: an older verifier would lose bounds that it may need (needs 6.8)

=== a copy of a result with bounds
; options: kernel=6.1
    call 45
    r1 = r0
    r1 <<= 32
    r1 >>= 32
    if r1 == 0 goto end
    exit
end:
    r0 = 0
    exit
---
; unchanged
; compares: an older verifier would lose bounds that it may need (needs 6.8)
