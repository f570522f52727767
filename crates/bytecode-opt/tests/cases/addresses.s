=== a copy of the frame pointer
; options: with=dead-code
    r1 = r10
    r1 += -16
    *(u32 *)(r1 + 4) = 7
    r0 = *(u32 *)(r1 + 4)
    exit
---
    *(u32 *)(r10 - 12) = 7
    r0 = *(u32 *)(r10 - 12)
    exit

=== one of two places
    call 7
    r1 = r10
    r1 += -16
    if r0 == 0 goto use
    r1 += 8
use:
    *(u32 *)(r1 + 0) = 7
    r0 = 0
    exit
---
; unchanged

=== a relocated access
    r1 = r10
    r1 += -16
    r0 = *(u32 *)(r1 + 4) @core
    exit
---
; unchanged
