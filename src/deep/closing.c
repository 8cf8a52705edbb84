/*
 * closing.c
 *	  Closes the findings that a whole check has proved to be mended
 *	  (invariant 7).  Runs in a visitor or a session.
 *
 * That a fault was not met again is no proof.  Its row may be under a deletion
 * that is then rolled back, or the fault may have gone with the row.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/transam.h"

#include "page/header.h"
#include "deep/closing.h"
#include "state/store.h"

/* What the scan has seen in the blocks of one of the table's findings. */
typedef struct Watch
{
	int64 id;
	BlockNumber first;
	BlockNumber last;
	XLogRecPtr wal_end;

	bool has_empty_page;
	bool has_newer_page; /* than the finding, or one of unknown age */
	bool has_dead_row;
	bool has_deleting_row;
} Watch;

static bool
next_deep_finding(int *cursor, const BgvFork *fork, BgvFinding *finding)
{
	while (bgv_store_next_of(cursor, fork, finding))
	{
		if (finding->source == BGV_SOURCE_DEEP &&
			finding->fork.fork == fork->fork)
			return true;
	}
	return false;
}

/* Call before the table is scanned. */
void
bgv_watch_findings(BgvCheck *check)
{
	BgvFinding finding;
	int cursor = 0;

	while (next_deep_finding(&cursor, &check->table->heap.file.fork, &finding))
	{
		Watch *watch = palloc(sizeof(Watch));

		*watch =
			(Watch){finding.id, finding.first, finding.last, finding.wal_end};
		check->watches = lappend(check->watches, watch);
	}
}

static bool
has_row(const BgvRows *rows, BgvRowFate fate)
{
	return memchr(&rows->fates[FirstOffsetNumber], fate, rows->count) != NULL;
}

/* For a page of the table whose rows were judged, or NULL for an empty one. */
void
bgv_watch_page(BgvCheck *check, BlockNumber block, const char *page,
			   const BgvRows *rows)
{
	bool has_deleting_row = page != NULL && has_row(rows, BGV_ROW_DELETING);
	ListCell *cell;

	check->met_deleting_row |= has_deleting_row;
	foreach(cell, check->watches)
	{
		Watch *watch = lfirst(cell);

		if (block < watch->first || block > watch->last)
			continue;
		watch->has_empty_page |= page == NULL;
		if (page == NULL)
			continue;
		watch->has_newer_page |= XLogRecPtrIsInvalid(bgv_page_lsn(page)) ||
								 bgv_page_lsn(page) > watch->wal_end;
		watch->has_dead_row |= has_row(rows, BGV_ROW_ABORTED) ||
							   has_row(rows, BGV_ROW_INSERTING) ||
							   has_row(rows, BGV_ROW_DELETED);
		watch->has_deleting_row |= has_deleting_row;
	}
}

static TransactionId
earlier_future_xid(TransactionId first, TransactionId xid, TransactionId next)
{
	if (!TransactionIdIsNormal(xid) || TransactionIdPrecedes(xid, next))
		return first;
	return TransactionIdIsValid(first) && TransactionIdPrecedes(first, xid)
			   ? first
			   : xid;
}

/*
 * The first ID from "next" on whose outcome would decide the fate of a row, if
 * any.  A future multixact may come to stand for any transaction.
 */
TransactionId
bgv_first_future_xid(const char *page, TransactionId next)
{
	TransactionId first = InvalidTransactionId;

	for (int offset = 1; offset <= bgv_item_count(page); offset++)
	{
		HeapTupleHeader row;
		TransactionId xmax;

		if (!ItemIdIsNormal(bgv_item_at(page, offset)))
			continue;
		row = bgv_row_at(page, offset);
		xmax = HeapTupleHeaderGetRawXmax(row);
		first = earlier_future_xid(first, HeapTupleHeaderGetXmin(row), next);
		if ((row->t_infomask & HEAP_XMAX_INVALID) ||
			HEAP_XMAX_IS_LOCKED_ONLY(row->t_infomask))
			continue;
		if (!(row->t_infomask & HEAP_XMAX_IS_MULTI))
			first = earlier_future_xid(first, xmax, next);
		else if (!MultiXactIdPrecedes(xmax, ReadNextMultiXactId()))
			return next;
	}
	return first;
}

/*
 * Once a page was empty, the server may have filled it anew.  Once a future ID
 * is given out, the server may have taken its row for dead, and pruned it.
 * Either leaves a newer LSN, which a page that was put back does not have.
 */
static bool
may_have_lost_rows(const BgvFinding *finding, const Watch *watch,
				   BlockNumber blocks)
{
	if (watch->has_empty_page || finding->last >= blocks)
		return true;
	if (TransactionIdIsValid(finding->horizon) &&
		TransactionIdPrecedes(finding->horizon, ReadNextTransactionId()))
		return watch->has_newer_page || watch->has_dead_row;
	return finding->was_written_over && watch->has_newer_page;
}

/* All "blocks" of the table were held to the rules. */
void
bgv_close_heap_findings(const BgvCheck *check, BlockNumber blocks,
						BgvSighting started)
{
	ListCell *cell;

	foreach(cell, check->watches)
	{
		const Watch *watch = lfirst(cell);
		BgvFinding finding;

		if (!bgv_store_get(watch->id, &finding) ||
			!bgv_finding_is_open(&finding) || finding.sighting > started ||
			watch->has_deleting_row)
			continue;
		if (!may_have_lost_rows(&finding, watch, blocks))
			bgv_store_close(&finding, BGV_CLOSED_VERIFIED);
		else if (finding.fate == BGV_FATE_ON_DISK)
		{
			finding.fate = BGV_FATE_WRITTEN_OVER;
			finding.was_written_over = true;
			bgv_store_update(&finding);
		}
	}
}

/*
 * A busy table always has a row that is being deleted.  So duplicates, which
 * are mended without REINDEX, wait only for a row that shares its key.
 */
static bool
would_have_met(const BgvCheck *check, const BgvIndex *index,
			   BgvIndexFault fault)
{
	if (fault == BGV_INDEX_FAULT_ABSENT_ROW)
		return true;
	if (fault == BGV_INDEX_FAULT_DUPLICATES)
		return check->unsettled_duplicates != index;
	return index->subject.outcome != BGV_DEEP_KEYS_VARY &&
		   !check->met_deleting_row;
}

/* The index has just been checked to its end. */
void
bgv_close_index_findings(const BgvCheck *check, const BgvIndex *index,
						 BgvSighting started)
{
	BgvFinding finding;
	int cursor = 0;

	if (index->subject.outcome >= BGV_DEEP_SHARE ||
		check->table->heap.faults > 0 || check->met_unjudged_page)
		return;
	while (next_deep_finding(&cursor, &index->subject.file.fork, &finding))
	{
		if (finding.sighting <= started &&
			would_have_met(check, index, finding.index_fault))
			bgv_store_close(&finding, BGV_CLOSED_VERIFIED);
	}
}
