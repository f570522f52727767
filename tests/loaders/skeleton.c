// Loads the skeleton in subject.skel.h, and test-runs its program PROGRAM on each argument, a
// packet in hex. Prints a line of JSON for each. Nothing is pinned or attached.
#include <err.h>
#include <stdio.h>

#include <bpf/bpf.h>

// The skeleton declares the settings with the type that the example gave them.
typedef unsigned char u8;
#include "subject.skel.h"

enum { LONGEST_PACKET = 2048 };

static void run(int program, const char *hex)
{
	unsigned char input[LONGEST_PACKET], output[LONGEST_PACKET];
	unsigned int length = 0;

	while (length < sizeof(input) && sscanf(hex + 2 * length, "%2hhx", &input[length]) == 1)
		length++;
	LIBBPF_OPTS(bpf_test_run_opts, test, .data_in = input, .data_size_in = length,
		    .data_out = output, .data_size_out = sizeof(output));
	if (bpf_prog_test_run_opts(program, &test))
		err(1, "cannot run the program");

	printf("{\"verdict\": %u, \"packet\": \"", test.retval);
	for (unsigned int i = 0; i < test.data_size_out; i++)
		printf("%02x", output[i]);
	puts("\"}");
}

int main(int argc, char **argv)
{
	struct subject *skeleton = subject__open_and_load();

	if (!skeleton)
		err(1, "cannot load the skeleton");
	for (int i = 1; i < argc; i++)
		run(bpf_program__fd(skeleton->progs.PROGRAM), argv[i]);
	subject__destroy(skeleton);
	return 0;
}
