=== a known outcome
    r0 = 1
    if r0 > 5 goto other
    exit
other:
    r0 = 2
    exit
---
    r0 = 1
    exit

=== an outcome known from a load's size
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    if r0 > 255 goto other
    exit
other:
    r0 = 2
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    exit

=== a second null check
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    if r0 == 0 goto out
    *(u8 *)(r0 + 0) = 1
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
    *(u8 *)(r0 + 0) = 1
L2:
    r0 = 0
    exit

=== a jump to a jump
    call 7
    r6 = r0
    call 7
    if r0 == 1 goto hop
    r0 = 5
    if r0 == r6 goto end
    exit
hop:
    goto far
end:
    r0 = 3
    exit
far:
    r0 = 4
    exit
---
    call 7
    r6 = r0
    call 7
    if r0 == 1 goto L4
    r0 = 5
    if r0 == r6 goto L3
    exit
L3:
    r0 = 3
    exit
L4:
    r0 = 4
    exit

=== a branch over a goto
    call 7
    if r0 == 1 goto one
    goto other
one:
    r0 = 1
    exit
other:
    r0 = 2
    exit
---
    call 7
    if r0 != 1 goto L2
    r0 = 1
    exit
L2:
    r0 = 2
    exit

=== a bit test has no opposite
    call 7
    if r0 & 1 goto one
    goto other
one:
    r0 = 1
    exit
other:
    r0 = 2
    exit
---
    call 7
    if r0 & 1 goto L1
    goto L2
L1:
    r0 = 1
    exit
L2:
    r0 = 2
    exit

=== a jump to an exit
    call 7
    if r0 == 1 goto one
    r0 = 2
    goto end
one:
    r0 = 3
end:
    exit
---
    call 7
    if r0 == 1 goto L2
    r0 = 2
    exit
L2:
    r0 = 3
    exit

=== a branch that leads nowhere else
    call 7
    if r0 > 1 goto next
next:
    r0 = 0
    exit
---
    call 7
    r0 = 0
    exit

=== the same, where the verifier may need what it learns
    call 7
    if r0 > 1 goto next
next:
    exit
---
; unchanged

=== a loop keeps its only way out
    r0 = 0
again:
    r0 += 1
    r0 &= 1
    if r0 < 2 goto again
    exit
---
; unchanged

=== a relocated value is not known
    r0 = 1 @core
    if r0 == 0 goto other
    exit
other:
    r0 = 2
    exit
---
; unchanged

=== a setting is not known
.setting debug
    r1 = debug ll
    r0 = *(u8 *)(r1 + 0)
    if r0 == 0 goto other
    exit
other:
    r0 = 2
    exit
---
; unchanged

=== a loop keeps exploring its way out first
    r6 = 0
again:
    call 7
    if r0 != 0 goto stay
    goto out
stay:
    r6 += 1
    if r6 < 9000 goto again
out:
    r0 = 0
    exit
---
    r6 = 0
L1:
    call 7
    if r0 != 0 goto L2
    goto L3
L2:
    r6 += 1
    if r6 < 9000 goto L1
L3:
    r0 = 0
    exit
; branches: the verifier might have too many paths waiting

=== and so does a function that a loop calls
.program main
    r6 = 0
again:
    call test
    r6 += 1
    if r6 < 9000 goto again
    exit
.static test
    call 7
    if r0 == 1 goto one
    goto other
one:
    r0 = 1
    exit
other:
    r0 = 2
    exit
---
.program main
    r6 = 0
L1:
    call test
    r6 += 1
    if r6 < 9000 goto L1
    exit
.static test
    call 7
    if r0 == 1 goto L1
    goto L2
L1:
    r0 = 1
    exit
L2:
    r0 = 2
    exit
; branches: the verifier might have too many paths waiting

=== a loader may put a value in the place of an address
.setting limit
    r0 = limit ll
    if r0 == 0 goto other
    r0 = 1
    exit
other:
    r0 = 2
    exit
---
; unchanged

=== a callee may overwrite the bounds
.program main
    call 7
    r7 = r0
    if r7 > 500 goto end
    r1 = r7
    call test
    if r7 > 500 goto end
    r0 = r7
end:
    exit
.static test
    r0 = 0
    if r1 & 1 goto odd
    r0 = 1
odd:
    exit
---
; unchanged

=== paths in a loop keep meeting
    r6 = 0
again:
    call 7
    if r0 == 1 goto end
    if r0 == 0 goto latch
    r6 += 1
latch:
    goto again
end:
    exit
---
; unchanged

=== and so do those at the exit of a subprogram
.static choose
    call 7
    if r0 == 1 goto one
    r0 = 2
    goto end
one:
    r0 = 3
end:
    exit
---
; unchanged
