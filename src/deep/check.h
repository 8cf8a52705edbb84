/*
 * check.h
 *	  The deep check of one table: its steps, and the doubts that they raise.
 */
#ifndef BGV_CHECK_H
#define BGV_CHECK_H

#include "page/heaprows.h"
#include "deep/deep.h"
#include "deep/table.h"

typedef struct BgvCheck
{
	BgvDeepRun *run;
	BgvTable *table; /* NULL until it is described */
	Oid culprit;	 /* whose description raised an error */
	struct BgvRowMap *rows;
	List *doubts;
	bool reads_toast; /* false if the TOAST table is known to be damaged */

	/* What keeps findings from closing: see closing.c. */
	List *watches;
	bool met_unjudged_page;
	bool met_deleting_row;
	const BgvIndex *unsettled_duplicates; /* if a deletion is rolled back */

	MemoryContext memory;	   /* lasts as long as the check */
	MemoryContext step_memory; /* as long as the step */
	MemoryContext scratch;	   /* is current in a step, which may reset it */

	uint64 step; /* counts them */
	double step_ends_ms;
	int allowance;
	BgvIndex *evaluating; /* whose expressions are running */

	/* The row that bgv_row_decode() saw last. */
	BgvValues row;
} BgvCheck;

typedef struct BgvDoubt BgvDoubt;

/* Reads what it needs, and says what is wrong, or returns NULL. */
typedef const char *(*BgvJudge)(BgvCheck *check, BgvDoubt *doubt);

/* What the other fields mean is between a screen and its judge. */
struct BgvDoubt
{
	BgvJudge judge;
	BgvSubject *subject;
	BlockNumber block; /* of the subject; the finding names it */
	BgvIndexFault index_fault;
	TransactionId future_xid; /* the first in that block, if any */

	ItemPointerData tid;
	BlockNumber other_block;
	ItemPointerData other_tid;
	int column;
	int chunk;
};

/* Works until bgv_step_is_over(), and returns true at its end. */
typedef bool (*BgvStep)(BgvCheck *check, void *state);

/* steps.c */
extern bool bgv_run_steps(BgvCheck *check, BgvSubject *subject, BgvStep step,
						  void *state);
extern ErrorData *bgv_try_step(BgvCheck *check, BgvSubject *subject,
							   BgvStep step, void *state, bool *finished);
extern bool bgv_step_is_over(BgvCheck *check);
extern void bgv_note_outcome(BgvSubject *subject, BgvDeepOutcome outcome);
extern void bgv_set_evaluating(BgvCheck *check, BgvIndex *index);

/* doubts.c */
extern void bgv_raise_doubt(BgvCheck *check, BgvDoubt doubt);
extern bool bgv_settle_doubts(BgvCheck *check, void *unused);
extern void bgv_abandon_doubt(BgvCheck *check, BgvDeepOutcome outcome);

/* describe.c */
extern BgvDeepOutcome bgv_describe_or_report(BgvCheck *check, Oid relid,
											 BgvSubject *subject);

/* xacts.c */
extern void bgv_xacts_reset(bool thorough);
extern void bgv_xacts_ask_about_hints(void);
extern const char *bgv_judge_rows(const BgvCheck *check, const char *page,
								  BlockNumber block, BgvRows *rows);

/* heap.c */
extern void bgv_scan_rows(BgvCheck *check, BlockNumber blocks,
						  BlockNumber *next);

/* btree.c */
extern void bgv_check_btree(BgvCheck *check, BgvIndex *index);

/* otherindex.c */
extern void bgv_check_other_index(BgvCheck *check, BgvIndex *index);

/* An index begins with its subject. */
static inline BgvIndex *
bgv_doubted_index(const BgvDoubt *doubt)
{
	return (BgvIndex *) doubt->subject;
}

static inline bool
bgv_subject_is_done(const BgvCheck *check, const BgvSubject *subject)
{
	return subject->is_finished || subject->is_gone ||
		   (check->table != NULL && check->table->heap.is_gone);
}

#endif
