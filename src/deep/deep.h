/*
 * deep.h
 *	  Checks of what sound pages say: rows, values and index entries.
 */
#ifndef BGV_DEEP_H
#define BGV_DEEP_H

#include "nodes/pg_list.h"

#include "state/deeplog.h"
#include "state/finding.h"
#include "state/round.h"
#include "sweep/throttle.h"

typedef struct BgvDeepRun BgvDeepRun;

/* How one process checks its tables. */
struct BgvDeepRun
{
	BgvBudget *budget;

	/* Called between steps, with nothing held.  It does all the sleeping. */
	void (*pay)(BgvDeepRun *run, int64 cost);

	/* Told of each relation that was not wholly checked. */
	void (*note)(BgvDeepRun *run, const BgvNames *names, BgvDeepOutcome outcome,
				 const char *reason);

	/* If not NIL, the only relations to check, by OID. */
	List *only;
	double patience_ms;	   /* for locks and changing pages, each time */
	bool obeys_exclusions; /* of tablespaces */

	/* Kept up to date.  The check of this same table resumes from it. */
	BgvDeepPosition position;

	/* If not complete, that table is only noted, with this outcome. */
	BgvDeepOutcome given_up;

	/* The file of the last step, and how far its check has come. */
	BgvFork file;
	int64 blocks;
	int64 blocks_read;

	char error[BGV_SENTENCE_SIZE]; /* the last that made a check give up */
};

extern void bgv_deep_check_table(BgvDeepRun *run, Oid relid);

/* database.c */
extern ErrorData *bgv_deep_check_database(BgvRoundKind kind);

#endif
