/*
 * confirm.h
 *	  Tells damage from a read that met a write.
 */
#ifndef BGV_CONFIRM_H
#define BGV_CONFIRM_H

#include "io/chunk.h"
#include "state/finding.h"

typedef enum BgvVerdict
{
	BGV_DISMISSED,
	BGV_CONFIRMED,
	BGV_AWAITS_WRITE, /* bad on disk, but its buffer is dirty */
	BGV_UNDECIDED
} BgvVerdict;

#define BGV_STATE_BIT(state) ((uint32) 1 << (state))

/* The states that are damage whatever the page held before. */
#define BGV_BAD_STATES                                                         \
	(~(BGV_STATE_BIT(BGV_PAGE_SOUND) | BGV_STATE_BIT(BGV_PAGE_ZERO) |          \
	   BGV_STATE_BIT(BGV_PAGE_ABSENT)))

typedef struct BgvQuestion
{
	BgvRules rules;
	uint32 states; /* the ones to confirm */
	BgvReadMode mode;

	/* A checkpoint has passed since these pages were seen bad and dirty. */
	bool were_written;
} BgvQuestion;

typedef struct BgvAnswer
{
	BgvChunk chunk; /* the last read */
	BgvVerdict verdicts[BGV_CHUNK_PAGES];
} BgvAnswer;

extern void bgv_judge_chunk(BgvChunk *chunk, const BgvRules *rules);
extern BgvKind bgv_kind_of_state(BgvPageState state);
extern void bgv_confirm(const BgvFork *fork, BlockNumber first, int count,
						const BgvQuestion *question, BgvAnswer *answer);

static inline BgvLayout
bgv_layout_of(const BgvRules *rules, const BgvFork *fork)
{
	return fork->fork == MAIN_FORKNUM ? rules->layout : BGV_LAYOUT_UNKNOWN;
}

static inline bool
bgv_state_is_bad(BgvPageState state)
{
	return (BGV_STATE_BIT(state) & BGV_BAD_STATES) != 0;
}

#endif
