=== a materialized boolean
; options: with=branches,dead-code
    call 7
    r1 = 1
    if r0 > 5 goto test
    r1 = 0
test:
    r1 &= 1
    if r1 != 0 goto yes
    r0 = 1
    exit
yes:
    r0 = 2
    exit
---
    call 7
    if r0 > 5 goto L2
    r0 = 1
    exit
L2:
    r0 = 2
    exit

=== the skipped block computes something that is read
    call 7
    r1 = 1
    if r0 > 5 goto test
    r1 = 0
test:
    r1 &= 1
    if r1 != 0 goto yes
    r0 = 1
    exit
yes:
    r0 = r1
    exit
---
; unchanged

=== the same test twice
    call 7
    r6 = r0
    if r6 == 3 goto again
    call 7
again:
    if r6 == 3 goto end
    call 7
end:
    r0 = 0
    exit
---
    call 7
    r6 = r0
    if r6 == 3 goto L3
    call 7
    if r6 == 3 goto L3
    call 7
L3:
    r0 = 0
    exit

=== a relocated instruction may be poisoned
    call 7
    r1 = 1
    if r0 > 5 goto test
    r1 = 0
test:
    r2 = 4 @core
    if r1 != 0 goto yes
    r0 = 1
    exit
yes:
    r0 = 2
    exit
---
; unchanged

=== the head of a loop
    r0 = 0
    goto test
body:
    r0 += 1
test:
    if r0 < 9 goto body
    exit
---
; unchanged
