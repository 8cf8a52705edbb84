/*
 * sample.h
 *	  Seeded random values and saved states.
 */
#ifndef BGV_SAMPLE_H
#define BGV_SAMPLE_H

#include "state/codec.h"

extern void sample_seed(uint64 seed);
extern uint64 sample_below(uint64 limit);
extern uint32 sample_word(void);
extern void sample_state(BgvSavedState *state);
extern void state_clear(BgvSavedState *state);
extern void state_seal(char *bytes, size_t length);
extern bool state_survives_round_trip(BgvSavedState *state);

#endif
