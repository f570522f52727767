=== bytes of a packet
    r6 = *(u32 *)(r1 + 0)
    *(u8 *)(r6 + 1) = 1
    *(u8 *)(r6 + 2) = 2
    *(u8 *)(r6 + 3) = 3
    *(u8 *)(r6 + 4) = 4
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    *(u32 *)(r6 + 1) = 67305985
    r0 = 0
    exit

=== a big-endian machine
.big_endian
    r6 = *(u32 *)(r1 + 0)
    *(u8 *)(r6 + 0) = 1
    *(u8 *)(r6 + 1) = 2
    r0 = 0
    exit
---
.big_endian
    r6 = *(u32 *)(r1 + 0)
    *(u16 *)(r6 + 0) = 258
    r0 = 0
    exit

=== words, where the immediate allows
    r6 = *(u32 *)(r1 + 0)
    *(u32 *)(r6 + 0) = -1
    *(u32 *)(r6 + 4) = -1
    *(u32 *)(r6 + 16) = -1
    *(u32 *)(r6 + 20) = 0
    r0 = 0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    *(u64 *)(r6 + 0) = -1
    *(u32 *)(r6 + 16) = -1
    *(u32 *)(r6 + 20) = 0
    r0 = 0
    exit

=== the stack stays aligned
.map counts
    *(u8 *)(r10 - 7) = 0
    *(u8 *)(r10 - 6) = 0
    *(u8 *)(r10 - 5) = 0
    *(u8 *)(r10 - 4) = 0
    *(u8 *)(r10 - 3) = 0
    *(u8 *)(r10 - 2) = 0
    *(u8 *)(r10 - 1) = 0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit
---
.map counts
    *(u8 *)(r10 - 7) = 0
    *(u16 *)(r10 - 6) = 0
    *(u32 *)(r10 - 4) = 0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 3
    r0 = 0
    exit

=== a place that is written twice
    r6 = *(u32 *)(r1 + 0)
    *(u8 *)(r6 + 0) = 1
    *(u16 *)(r6 + 0) = 5
    *(u8 *)(r6 + 1) = 2
    r0 = 0
    exit
---
; unchanged
; superword: another access or a call lies between the parts

=== a call in between
    r6 = *(u32 *)(r1 + 0)
    *(u8 *)(r6 + 0) = 1
    call 7
    *(u8 *)(r6 + 1) = 2
    r0 = 0
    exit
---
; unchanged
; superword: another access or a call lies between the parts

=== values that the verifier remembers
; options: kernel=6.12
    *(u32 *)(r10 - 8) = 1
    *(u32 *)(r10 - 4) = 0
    r0 = *(u32 *)(r10 - 4)
    exit
---
; unchanged
; superword: the verifier would lose bounds that it may need

=== zeros within a slot stay known
; options: kernel=6.12
    *(u16 *)(r10 - 4) = 0
    *(u16 *)(r10 - 2) = 0
    r0 = *(u16 *)(r10 - 4)
    exit
---
    *(u32 *)(r10 - 4) = 0
    r0 = *(u16 *)(r10 - 4)
    exit

=== the key of a lookup with no null check
; options: kernel=6.12
.map counts
    *(u32 *)(r10 - 8) = 1
    *(u32 *)(r10 - 4) = 0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 1
    r0 = *(u8 *)(r0 + 0)
    exit
---
; unchanged
; superword: the verifier would lose bounds that it may need

=== words of a map stay whole
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    *(u32 *)(r0 + 4) = 0
    *(u32 *)(r0 + 8) = 0
    *(u32 *)(r0 + 16) = 0
    *(u32 *)(r0 + 20) = 0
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
    *(u32 *)(r0 + 4) = 0
    *(u32 *)(r0 + 8) = 0
    *(u64 *)(r0 + 16) = 0
L2:
    r0 = 0
    exit
; superword: another CPU might see a misaligned access to shared memory in parts

=== strict alignment
; options: strict
.map counts
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    if r0 == 0 goto out
    *(u8 *)(r0 + 1) = 0
    *(u8 *)(r0 + 2) = 0
    *(u8 *)(r0 + 3) = 0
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
    *(u8 *)(r0 + 1) = 0
    *(u16 *)(r0 + 2) = 0
L2:
    r0 = 0
    exit

=== a zero key with no null check, in the middle of a slot
; options: kernel=6.12
.map counts
    *(u32 *)(r10 - 8) = 80
    *(u32 *)(r10 - 4) = 0
    r2 = r10
    r2 += -4
    r1 = counts ll
    call 1
    r0 = *(u8 *)(r0 + 0)
    exit
---
; unchanged
; superword: the verifier would lose bounds that it may need

=== the verifier may never have seen the code for a null result
.map counts
    *(u32 *)(r10 - 8) = 1
    *(u32 *)(r10 - 4) = 0
    r2 = r10
    r2 += -8
    r1 = counts ll
    call 1
    r6 = r0
    if r6 == 0 goto end
    *(u8 *)(r6 + 0) = 1
end:
    r0 = 0
    exit
---
; unchanged
; superword: the verifier would lose bounds that it may need

=== a store to anywhere in the frame
    r6 = *(u32 *)(r1 + 0)
    *(u8 *)(r10 - 8) = 1
    *(u8 *)(r10 - 7) = 1
    r3 = *(u8 *)(r6 + 0)
    r3 &= 3
    r2 = r10
    r2 += -4
    r2 += r3
    *(u8 *)(r2 + 0) = 1
    r0 = 0
    exit
---
; unchanged
