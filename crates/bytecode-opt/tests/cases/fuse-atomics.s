=== a counter
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 8)
    r1 += 1
    *(u64 *)(r0 + 8) = r1
out:
    r0 = 0
    exit
---
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto L2
    r1 = 1
    lock *(u64 *)(r0 + 8) += r1
L2:
    r0 = 0
    exit

=== the old value on the right
.map counts
    call 5
    r6 = r0
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u32 *)(r0 + 0)
    w6 += w1
    *(u32 *)(r0 + 0) = r6
out:
    r0 = 0
    exit
---
.map counts
    call 5
    r6 = r0
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto L2
    lock *(u32 *)(r0 + 0) += r6
L2:
    r0 = 0
    exit

=== a subtraction
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 0)
    r1 -= 3
    *(u64 *)(r0 + 0) = r1
out:
    r0 = 0
    exit
---
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto L2
    r1 = -3
    lock *(u64 *)(r0 + 0) += r1
L2:
    r0 = 0
    exit

=== or, on an old kernel
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 0)
    r1 |= 4
    *(u64 *)(r0 + 0) = r1
out:
    r0 = 0
    exit
---
; unchanged
; fuse-atomics: not every kernel of the target has the instruction (needs 5.18)

=== or
; options: kernel=6.12
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 0)
    r1 |= 4
    *(u64 *)(r0 + 0) = r1
out:
    r0 = 0
    exit
---
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto L2
    r1 = 4
    lock *(u64 *)(r0 + 0) |= r1
L2:
    r0 = 0
    exit

=== the result is used
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 0)
    r1 += 1
    *(u64 *)(r0 + 0) = r1
    r0 = r1
    exit
out:
    r0 = 0
    exit
---
; unchanged

=== a 32-bit sum in eight bytes
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 0)
    w1 += 1
    *(u64 *)(r0 + 0) = r1
out:
    r0 = 0
    exit
---
; unchanged

=== misaligned
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 4)
    r1 += 1
    *(u64 *)(r0 + 4) = r1
out:
    r0 = 0
    exit
---
; unchanged
; fuse-atomics: the atomic might be misaligned

=== a packet
    r0 = *(u32 *)(r1 + 0)
    r1 = *(u32 *)(r0 + 0)
    r1 += 1
    *(u32 *)(r0 + 0) = r1
    r0 = 0
    exit
---
; unchanged
; fuse-atomics: only a map's values take atomics to any purpose

=== a store in between
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    r1 = *(u64 *)(r0 + 0)
    r1 += 1
    *(u8 *)(r0 + 0) = 9
    *(u64 *)(r0 + 0) = r1
out:
    r0 = 0
    exit
---
; unchanged
; fuse-atomics: another access or a call lies between the parts
