/*
 * fuzz_state.c
 *	  A libFuzzer target: the state file's reader survives any bytes, and what
 *	  it accepts can be written and read back.
 */
#include "postgres.h"

#include "sample.h"

extern size_t LLVMFuzzerMutate(uint8 *data, size_t size, size_t limit);

static BgvSavedState state;

/* Now and then starts afresh from a valid file, which chance seldom makes. */
size_t
LLVMFuzzerCustomMutator(uint8 *data, size_t size, size_t limit, unsigned seed)
{
	StringInfoData bytes;

	if (seed % 64 != 0)
		return LLVMFuzzerMutate(data, size, limit);
	sample_seed(seed);
	state_clear(&state);
	sample_state(&state);
	initStringInfo(&bytes);
	bgv_state_encode(&state, &bytes);
	size = Min(bytes.len, limit);
	memcpy(data, bytes.data, size);
	pfree(bytes.data);
	return size;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	char *bytes = malloc(size);

	memcpy(bytes, data, size);
	state_seal(bytes, size);
	state_clear(&state);
	if (bgv_state_decode(bytes, size, &state) == NULL &&
		!state_survives_round_trip(&state))
		abort();
	free(bytes);
	return 0;
}
