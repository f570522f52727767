=== masks of a narrow load
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    r0 &= 255
    w0 = w0
    r0 = le16 r0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u8 *)(r6 + 0)
    exit

=== a mask that does something
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    r0 &= 255
    exit
---
; unchanged

=== shifts that extend
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    r0 <<= 32
    r0 >>= 32
    r0 <<= 32
    r0 s>>= 32
    r0 = (s32)r0
    exit
---
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u16 *)(r6 + 0)
    r0 = r0
    exit

=== the sign bit may be set
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 0)
    r0 <<= 32
    r0 s>>= 32
    exit
---
; unchanged

=== a clamp stays
    call 7
    if r0 > 7 goto out
    r0 &= 7
    exit
out:
    r0 = 0
    exit
---
; unchanged
; extensions: the mask may be there as a clamp for the verifier

=== an old verifier needs the extension of a 32-bit sum
    call 7
    w0 += 1
    r0 <<= 32
    r0 >>= 32
    exit
---
; unchanged

=== a newer one does not
; options: kernel=5.10
    call 7
    w0 += 1
    r0 <<= 32
    r0 >>= 32
    exit
---
    call 7
    w0 += 1
    exit

=== no verifier knows the size of a swapped value
; options: kernel=6.12
    call 7
    r0 = be16 r0
    r0 &= 65535
    exit
---
; unchanged

=== an old verifier forgets a spilled bound
    r6 = *(u32 *)(r1 + 0)
    r1 = *(u8 *)(r6 + 0)
    *(u64 *)(r10 - 8) = r1
    r0 = *(u64 *)(r10 - 8)
    r0 &= 255
    exit
---
; unchanged

=== a compare of a sum may overwrite the bounds of its term
; options: kernel=6.12
    r6 = *(u32 *)(r1 + 0)
    r0 = *(u32 *)(r6 + 0)
    r2 = r0
    r2 += 4
    if r2 > 11 goto end
    w0 = w0
end:
    exit
---
; unchanged

=== the mask keeps a bit test from its original
    call 7
    if r0 > 800 goto end
    r3 = r0
    r3 &= 65535
    if r3 & 1 goto end
    r0 += 1
end:
    exit
---
; unchanged
