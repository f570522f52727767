// Shapes of control flow that the verifier cares about.

#include "common.h"

// The verifier follows the fall-through edge first, and has room for 8,192 paths that wait.
// These loops fall through to their exit. Turned round, they would leave a path waiting each turn.

__u8 bytes[8300];

PROGRAM(exit_by_goto,
	"r1 = 0; r0 = 1;"
	"1: r2 = bytes ll; r2 += r1; r2 = *(u8 *)(r2 + 0); if r2 != 0 goto 2f; goto 3f;"
	"2: r1 += 1; if r1 != 8300 goto 1b; r0 = 2;"
	"3: exit;")

PROGRAM(exit_by_masked_test,
	"r1 = 0; r0 = 1; goto 2f;"
	"1: *(u8 *)(r4 + 0) = r3; r1 += 1; if r1 == 8300 goto 3f;"
	"2: r4 = bytes ll; r4 += r1; r3 = *(u8 *)(r4 + 0); r2 = r3; r2 &= 4; if r2 == 0 goto 1b;"
	"3: r0 = 2; exit;")

// Linux 6.9 to 6.13 refuse `may_goto +0`, which is what remains without the dead move.
#define MAY_SKIP ".byte 0xe5, 0, 1, 0, 0, 0, 0, 0;"

PROGRAM(may_goto_over_dead_code, "r0 = 2;" MAY_SKIP "r1 = 1; exit;")
