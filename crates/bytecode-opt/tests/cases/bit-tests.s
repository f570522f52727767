=== a fresh value
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    r2 &= 512
    if r2 != 0 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    if r2 & 512 goto L2
    r0 = 1
    exit
L2:
    r0 = 0
    exit

=== a copy
; options: with=copies
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    r3 = r2
    r3 &= 2
    if r3 != 0 goto end
    *(u16 *)(r6 + 4) = r2
end:
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r3 = *(u16 *)(r6 + 0)
    if r3 & 2 goto L2
    *(u16 *)(r6 + 4) = r3
L2:
    r0 = 0
    exit

=== the opposite test, for size
; options: size with=copies
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    r3 = r2
    r3 &= 2
    if r3 == 0 goto end
    *(u16 *)(r6 + 4) = r2
end:
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r3 = *(u16 *)(r6 + 0)
    if r3 & 2 goto L1
    goto L2
L1:
    *(u16 *)(r6 + 4) = r3
L2:
    r0 = 0
    exit

=== the opposite test, for speed
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    r3 = r2
    r3 &= 2
    if r3 == 0 goto end
    *(u16 *)(r6 + 4) = r2
end:
    r0 = 0
    exit
---
; unchanged
; bit-tests: it would cost run time, and the goal is speed

=== a value whose range is needed later
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    r3 = r2
    r3 &= 2
    if r3 != 0 goto end
    r0 = r2
    exit
end:
    r0 = 0
    exit
---
; unchanged
; bit-tests: the verifier would lose bounds that it may need

=== a value that the verifier may know
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u16 *)(r6 + 0)
    if r2 > 100 goto end
    r2 &= 512
    if r2 != 0 goto end
    r0 = 1
    exit
end:
    r0 = 0
    exit
---
; unchanged
; bit-tests: the verifier would lose bounds that it may need
