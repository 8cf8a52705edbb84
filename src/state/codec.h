/*
 * codec.h
 *	  The format of the state file.
 */
#ifndef BGV_CODEC_H
#define BGV_CODEC_H

#include "lib/stringinfo.h"

#include "state/outbox.h"
#include "state/round.h"
#include "state/suspects.h"

#define BGV_STATE_VERSION 3

/* Large, but only as much of it is touched as is in use. */
typedef struct BgvSavedState
{
	uint32 identity; /* of the directory that it was written in */
	BgvClockReading saved_at;
	BgvPassState passes;
	BgvRoundState rounds;
	BgvOutbox outbox;
	int suspect_count;
	BgvSuspect suspects[BGV_MAX_SUSPECTS];
	int64 last_finding_id;
	int finding_count;
	BgvFinding findings[BGV_FINDING_SLOTS];
} BgvSavedState;

extern void bgv_state_encode(BgvSavedState *state, StringInfo bytes);
extern const char *bgv_state_decode(const char *bytes, size_t length,
									BgvSavedState *state);

#endif
