/*
 * xacts.c
 *	  Tells the rules for rows what became of transactions.  Runs in a step.
 *
 * The commit log is asked only about a transaction that had ended by the
 * step's snapshot, so each answer is final.  Nothing here sets a hint.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/transam.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "deep/check.h"

#define CACHE_SIZE 4096

/*
 * Asking about every hint of a table with millions of writers would thrash
 * the server's few buffers of the commit log.  As that is damaged by the page,
 * a sample does: a first allowance for each table, then some for each page.
 */
#define FIRST_QUESTIONS 100000
#define QUESTIONS_PER_PAGE 8

typedef struct Answer
{
	TransactionId xid;
	uint16 generation;
	bool committed;
} Answer;

static Answer answers[CACHE_SIZE];
static uint16 generation;
static int64 questions;

/* Call for each table.  A thorough check asks about every hint. */
void
bgv_xacts_reset(bool thorough)
{
	if (++generation == 0)
		memset(answers, 0, sizeof(answers));
	questions = thorough ? PG_INT64_MAX / 2 : FIRST_QUESTIONS;
}

/* A judge must not depend on what is left of the sample. */
void
bgv_xacts_ask_about_hints(void)
{
	questions = Max(questions, FIRST_QUESTIONS / 10);
}

static BgvXactState
state_of(TransactionId xid, bool hinted_committed)
{
	Answer *answer = &answers[xid % CACHE_SIZE];

	if (answer->xid != xid || answer->generation != generation)
	{
		if (hinted_committed && questions <= 0)
			return BGV_XACT_COMMITTED;
		if (TransactionIdIsCurrentTransactionId(xid) ||
			XidInMVCCSnapshot(xid, GetActiveSnapshot()))
			return BGV_XACT_RUNNING;
		questions -= hinted_committed;
		*answer = (Answer){xid, generation, TransactionIdDidCommit(xid)};
	}
	return answer->committed ? BGV_XACT_COMMITTED : BGV_XACT_ABORTED;
}

static TransactionId
updater_of(MultiXactId multi, uint16 infomask)
{
	HeapTupleHeaderData row = {.t_infomask = infomask};

	HeapTupleHeaderSetXmax(&row, multi);
	return HeapTupleGetUpdateXid(&row);
}

/*
 * As bgv_rows_fault().  The table's horizons were read before the page, and
 * the next IDs are read after it, so neither can have moved past a row.
 */
const char *
bgv_judge_rows(const BgvCheck *check, const char *page, BlockNumber block,
			   BgvRows *rows)
{
	BgvXacts xacts = {.oldest = check->table->oldest_xid,
					  .next = ReadNextTransactionId(),
					  .oldest_multi = check->table->oldest_multi,
					  .next_multi = ReadNextMultiXactId(),
					  .state = state_of,
					  .updater = updater_of};

	if (!TransactionIdIsNormal(xacts.oldest))
		xacts.oldest = xacts.next - PG_INT32_MAX;
	else if (TransactionIdFollows(xacts.oldest, xacts.next))
		xacts.oldest = xacts.next;

	/* Old releases of pg_upgrade left this one wrong, which vacuum forgives. */
	if (!MultiXactIdIsValid(xacts.oldest_multi) ||
		MultiXactIdPrecedes(xacts.next_multi, xacts.oldest_multi))
		xacts.oldest_multi = xacts.next_multi - PG_INT32_MAX;
	questions += QUESTIONS_PER_PAGE;
	return bgv_rows_fault(page, block, &xacts, rows);
}
