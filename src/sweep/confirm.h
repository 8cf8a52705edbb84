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
	const BgvWitness *witness; /* of their group, or NULL */

	/* A page with an earlier LSN than this is stale. */
	XLogRecPtr least_lsn;

	/* A checkpoint has passed since these pages were seen bad and dirty. */
	bool were_written;
} BgvQuestion;

typedef struct BgvAnswer
{
	BgvChunk chunk; /* the last read */
	BgvVerdict verdicts[BGV_CHUNK_PAGES];
	bool is_stable[BGV_CHUNK_PAGES]; /* that is what is on disk */
} BgvAnswer;

extern const BgvKind bgv_kind_of_state[BGV_PAGE_STATES];

extern int bgv_question_limit(BlockNumber first, BlockNumber last);
extern void bgv_judge_chunk(BgvChunk *chunk, const BgvRules *rules,
							const BgvWitness *witness, BgvFingerprint *prints);
extern void bgv_confirm(const BgvFork *fork, BlockNumber first, int count,
						const BgvQuestion *question, BgvAnswer *answer);

static inline BgvLayout
bgv_layout_of(const BgvRules *rules, const BgvFork *fork)
{
	return fork->fork == MAIN_FORKNUM ? rules->layout : BGV_LAYOUT_UNKNOWN;
}

static inline bool
bgv_state_was_read(BgvPageState state)
{
	return state != BGV_PAGE_UNREADABLE && state != BGV_PAGE_ABSENT &&
		   state != BGV_PAGE_UNREAD;
}

/* Does such a page pass all the rules that need nothing but the page? */
static inline bool
bgv_state_is_well_formed(BgvPageState state)
{
	return state == BGV_PAGE_SOUND || state == BGV_PAGE_CHANGED;
}

static inline bool
bgv_state_is_bad(BgvPageState state)
{
	return (BGV_STATE_BIT(state) & BGV_BAD_STATES) != 0;
}

#endif
