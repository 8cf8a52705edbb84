/*
 * round.h
 *	  Rounds of deep checks, which run beside the passes.
 */
#ifndef BGV_ROUND_H
#define BGV_ROUND_H

#include "clock.h"
#include "io/relfile.h"
#include "shmem.h"
#include "state/deeplog.h"
#include "text.h"

/* In order of urgency. */
typedef enum BgvRoundKind
{
	BGV_ROUND_COLLATIONS, /* the indexes of those that have changed */
	BGV_ROUND_FULL,
	BGV_ROUND_KINDS
} BgvRoundKind;

/*
 * Databases go up by OID, and their tables down, which brings a TOAST table
 * before its owner.  In a table the rows come first, then the indexes by OID.
 */
typedef struct BgvDeepPosition
{
	Oid database;	   /* InvalidOid before the first */
	Oid table;		   /* likewise */
	BlockNumber block; /* InvalidBlockNumber once the rows are done */
	Oid index;		   /* the last that is done */
} BgvDeepPosition;

typedef struct BgvRound
{
	BgvSteadyTime started; /* 0 if there is no such round */
	BgvSteadyTime finished;
	int64 pass_id;	   /* of the deep pass that waits for it, or 0 */
	bool is_requested; /* so it ignores "enabled" and the window */
	BgvDeepPosition position;
	bool has_shared_catalogs; /* they have been checked */

	/* If not complete, the table at the position is given up for this. */
	BgvDeepOutcome given_up;

	int64 skipped; /* relations, and databases that could not be entered */
	char missing[BGV_SENTENCE_SIZE];  /* the first things left out */
	char omission[BGV_SENTENCE_SIZE]; /* the first that no finding explains */
} BgvRound;

/* All that the state file keeps. */
typedef struct BgvRoundState
{
	BgvRound current[BGV_ROUND_KINDS];
	BgvRound last; /* full round */
	int64 finished;
} BgvRoundState;

/* What the visitor of a round is doing. */
typedef struct BgvRoundActivity
{
	int pid;				/* 0 if there is none */
	double step_started_ms; /* 0 between steps */
	BgvFork file;			/* has only its database before the first step */
	int64 blocks;
	int64 blocks_read;
} BgvRoundActivity;

extern const BgvSharedArea bgv_round_area;

extern void bgv_rounds_restore(const BgvRoundState *saved);
extern void bgv_rounds_copy(BgvRoundState *copy);
extern BgvRoundState *bgv_rounds_begin_edit(void);
extern void bgv_rounds_end_edit(void);
extern void bgv_round_note_gap(BgvRoundKind kind, const char *what,
							   BgvDeepOutcome outcome);

extern void bgv_round_allow(bool allowed);
extern bool bgv_round_is_allowed(void);
extern void bgv_round_set_activity(BgvRoundActivity activity);
extern BgvRoundActivity bgv_round_activity(void);
extern void bgv_round_request_collations(void);
extern bool bgv_round_take_request(void);

#endif
