=== the result is computed where it is needed
    call 7
    r1 = r0
    r1 += 1
    r0 = r1
    exit
---
    call 7
    r0 += 1
    exit

=== across blocks
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 0)
    r3 = r2
    if r2 > 5 goto end
    r3 += 1
end:
    r0 = r3
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    if r0 > 5 goto L2
    r0 += 1
L2:
    exit

=== both values are needed
    call 7
    r1 = r0
    r1 += 1
    r0 *= r1
    exit
---
; unchanged

=== a value that must survive a call
    call 7
    r6 = r0
    call 7
    r0 += r6
    exit
---
; unchanged

=== a 32-bit copy of a narrow value
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u8 *)(r6 + 0)
    w0 = w2
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    exit

=== a 32-bit copy that cuts
    call 5
    w1 = w0
    r0 = r1
    exit
---
    call 5
    w0 = w0
    exit

=== a load from the context keeps its pointer
    r2 = *(u32 *)(r1 + 12)
    r1 = r2
    call 4000
    exit
---
; unchanged

=== an old verifier links a spill through the copy
; options: kernel=5.10
    call 7
    r1 = r0
    *(u64 *)(r10 - 8) = r1
    if r1 > 7 goto out
    r0 = *(u64 *)(r10 - 8)
    exit
out:
    r0 = 0
    exit
---
; unchanged

=== a newer one needs none
; options: kernel=6.9
    call 7
    r1 = r0
    *(u64 *)(r10 - 8) = r1
    if r1 > 7 goto out
    r0 = *(u64 *)(r10 - 8)
    exit
out:
    r0 = 0
    exit
---
    call 7
    *(u64 *)(r10 - 8) = r0
    if r0 > 7 goto L2
    r0 = *(u64 *)(r10 - 8)
    exit
L2:
    r0 = 0
    exit

=== a caller or a callee may spill the value
; options: kernel=6.1
.program main
    call 7
    r2 = r0
    r2 += 1
    r1 = r2
    call next
    exit
.static next
    r1 += 1
    r0 = r1
    exit
---
; unchanged

=== a packet pointer that is compared forgets its range
    r6 = *(u32 *)(r1 + 0)
    r2 = *(u32 *)(r1 + 4)
    r3 = r6
    if r3 < r2 goto end
    r0 = *(u8 *)(r6 - 1)
    exit
end:
    r0 = 0
    exit
---
; unchanged
