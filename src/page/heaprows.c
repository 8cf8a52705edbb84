/*
 * heaprows.c
 *	  Rules for the rows of one heap page, whose structure must be sound.  Pure
 *	  functions.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/visibilitymap.h"

#include "compat.h"
#include "page/heaprows.h"

typedef struct Judgement
{
	const char *page;
	BlockNumber block;
	const BgvXacts *xacts;
	BgvRows *rows;
	bool has_chains;
	TransactionId updaters[MaxHeapTuplesPerPage + 1]; /* or invalid */
} Judgement;

/* IDs wrap around, so one that is too old cannot be told from one too new. */
static bool
is_within(uint32 id, uint32 oldest, uint32 next)
{
	return id - oldest < next - oldest;
}

static bool
xid_is_possible(const BgvXacts *xacts, TransactionId xid)
{
	return !TransactionIdIsNormal(xid) ||
		   is_within(xid, xacts->oldest, xacts->next);
}

static BgvXactState
state_of(const BgvXacts *xacts, TransactionId xid, bool hinted_committed)
{
	if (TransactionIdIsNormal(xid))
		return xacts->state(xid, hinted_committed);
	return TransactionIdIsValid(xid) ? BGV_XACT_COMMITTED : BGV_XACT_ABORTED;
}

static const char *
flags_fault(HeapTupleHeader row)
{
	size_t bitmap = row->t_infomask & HEAP_HASNULL
						? BITMAPLEN(HeapTupleHeaderGetNatts(row))
						: 0;

	if (row->t_hoff != MAXALIGN(SizeofHeapTupleHeader + bitmap))
		return "has a header whose length does not fit its columns";
	if ((row->t_infomask & HEAP_XMAX_COMMITTED) &&
		(row->t_infomask & HEAP_XMAX_IS_MULTI))
		return "has a multixact that is marked as committed";
	if (HeapTupleHeaderIsHeapOnly(row) && !(row->t_infomask & HEAP_UPDATED))
		return "is heap-only, but no update made it";
	if (HeapTupleHeaderIsHotUpdated(row) &&
		!TransactionIdIsValid(HeapTupleHeaderGetRawXmax(row)))
		return "is marked as updated, but by no transaction";
	return NULL;
}

static const char *
insertion_fault(const BgvXacts *xacts, HeapTupleHeader row, BgvRowFate *fate)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(row);
	bool hinted = HeapTupleHeaderXminCommitted(row);
	BgvXactState state;

	*fate = BGV_ROW_ABORTED;
	if (!xid_is_possible(xacts, xmin))
		return "has an xmin outside the table's range of transaction IDs";

	/* A speculative insertion that lost is left with no xmin. */
	if (HeapTupleHeaderXminInvalid(row) || !TransactionIdIsValid(xmin))
		return NULL;

	/* Only VACUUM FULL before 9.0 moved rows.  Their fate is left open. */
	if (!hinted && (row->t_infomask & HEAP_MOVED))
	{
		TransactionId mover = HeapTupleHeaderGetXvac(row);

		*fate = BGV_ROW_INSERTING;
		return TransactionIdIsValid(mover) && xid_is_possible(xacts, mover)
				   ? NULL
				   : "was moved by a transaction that never was";
	}
	state = state_of(xacts, xmin, hinted);
	if (hinted && state == BGV_XACT_ABORTED)
		return "has an xmin that is marked as committed, which the commit log denies";
	if (state != BGV_XACT_ABORTED)
		*fate = state == BGV_XACT_RUNNING ? BGV_ROW_INSERTING : BGV_ROW_LIVE;
	return NULL;
}

/* Finds the transaction that updated or deleted the row, if any did. */
static const char *
updater_fault(const BgvXacts *xacts, HeapTupleHeader row,
			  TransactionId *updater)
{
	TransactionId xmax = HeapTupleHeaderGetRawXmax(row);
	uint16 flags = row->t_infomask;
	bool is_multi = (flags & HEAP_XMAX_IS_MULTI) != 0;

	*updater = InvalidTransactionId;

	/* pg_upgrade from before 9.3 leaves lockers whose IDs mean nothing. */
	if (HEAP_LOCKED_UPGRADED(flags))
		return NULL;
	if (is_multi && (!MultiXactIdIsValid(xmax) ||
					 !is_within(xmax, xacts->oldest_multi, xacts->next_multi)))
		return "has an xmax outside the table's range of multixact IDs";
	if ((flags & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(flags))
		return NULL;
	*updater = is_multi ? xacts->updater(xmax, flags) : xmax;
	if (is_multi && !TransactionIdIsValid(*updater))
		return "was updated by a multixact that has no updater";
	return xid_is_possible(xacts, *updater)
			   ? NULL
			   : "has an xmax outside the table's range of transaction IDs";
}

static const char *
row_fault(Judgement *judgement, OffsetNumber offset)
{
	const BgvXacts *xacts = judgement->xacts;
	HeapTupleHeader row = bgv_row_at(judgement->page, offset);
	TransactionId *updater = &judgement->updaters[offset];
	const char *fault = flags_fault(row);
	BgvRowFate fate = BGV_ROW_ABORTED;

	if (fault == NULL)
		fault = insertion_fault(xacts, row, &fate);
	if (fault == NULL)
		fault = updater_fault(xacts, row, updater);
	if (fault != NULL)
		return fault;
	if (fate == BGV_ROW_LIVE && TransactionIdIsValid(*updater))
	{
		bool hinted = (row->t_infomask & HEAP_XMAX_COMMITTED) != 0;
		BgvXactState state = state_of(xacts, *updater, hinted);

		if (hinted && state == BGV_XACT_ABORTED)
			return "has an xmax that is marked as committed, which the commit log denies";
		if (state != BGV_XACT_ABORTED)
			fate =
				state == BGV_XACT_RUNNING ? BGV_ROW_DELETING : BGV_ROW_DELETED;
	}
	judgement->rows->fates[offset] = fate;
	judgement->rows->live[offset] =
		fate == BGV_ROW_LIVE ? offset : InvalidOffsetNumber;
	judgement->has_chains |=
		HeapTupleHeaderIsHeapOnly(row) || TransactionIdIsValid(*updater);
	return NULL;
}

/* The row's next version, if that is on this page. */
static OffsetNumber
next_version(const Judgement *judgement, OffsetNumber offset)
{
	ItemPointer ctid = &bgv_row_at(judgement->page, offset)->t_ctid;
	OffsetNumber next = ItemPointerGetOffsetNumberNoCheck(ctid);
	TransactionId updater = judgement->updaters[offset];

	/* After an aborted update, another row may have taken that place. */
	if (!TransactionIdIsValid(updater) ||
		ItemPointerGetBlockNumberNoCheck(ctid) != judgement->block ||
		next == offset || next < FirstOffsetNumber ||
		next > judgement->rows->count ||
		judgement->rows->fates[next] == BGV_ROW_NONE ||
		HeapTupleHeaderGetXmin(bgv_row_at(judgement->page, next)) != updater)
		return InvalidOffsetNumber;
	return next;
}

static const char *
link_fault(const Judgement *judgement, OffsetNumber offset, OffsetNumber *next)
{
	const char *page = judgement->page;
	const uint8 *fates = judgement->rows->fates;
	bool is_hot;

	*next = InvalidOffsetNumber;
	if (ItemIdIsRedirected(bgv_item_at(page, offset)))
	{
		*next = ItemIdGetRedirect(bgv_item_at(page, offset));
		return fates[*next] != BGV_ROW_NONE &&
					   HeapTupleHeaderIsHeapOnly(bgv_row_at(page, *next))
				   ? NULL
				   : "redirects to something other than a heap-only row";
	}
	if (fates[offset] != BGV_ROW_NONE)
		*next = next_version(judgement, offset);
	if (*next == InvalidOffsetNumber)
		return NULL;

	/* The server's own test would hide the flag of an aborted update. */
	is_hot = (bgv_row_at(page, offset)->t_infomask2 & HEAP_HOT_UPDATED) != 0;
	if (is_hot != HeapTupleHeaderIsHeapOnly(bgv_row_at(page, *next)))
		return "and its next version disagree on whether the update was heap-only";
	if (fates[offset] == BGV_ROW_ABORTED && fates[*next] >= BGV_ROW_DELETED)
		return "was never committed, but its next version was";
	if (!is_hot)
		*next = InvalidOffsetNumber;
	return NULL;
}

static const char *
chains_fault(const Judgement *judgement)
{
	BgvRows *rows = judgement->rows;
	OffsetNumber next[MaxHeapTuplesPerPage + 1];
	bool is_linked[MaxHeapTuplesPerPage + 1] = {0};

	for (rows->culprit = 1; rows->culprit <= rows->count; rows->culprit++)
	{
		OffsetNumber *successor = &next[rows->culprit];
		const char *fault = link_fault(judgement, rows->culprit, successor);

		if (fault != NULL)
			return fault;
		if (*successor != InvalidOffsetNumber && is_linked[*successor])
			return "has the same next version as another row";
		is_linked[*successor] = true;
	}
	for (rows->culprit = 1; rows->culprit <= rows->count; rows->culprit++)
	{
		OffsetNumber version = rows->culprit;

		if (!bgv_is_chain_root(judgement->page, version))
		{
			if (rows->fates[version] >= BGV_ROW_DELETED && !is_linked[version])
				return "is heap-only, but no chain leads to it";
			rows->live[version] = InvalidOffsetNumber;
			continue;
		}

		/* No link leads to a root, or twice to one row, so this ends. */
		while (version != InvalidOffsetNumber &&
			   rows->fates[version] != BGV_ROW_LIVE)
			version = next[version];
		rows->live[rows->culprit] = version;
	}
	return NULL;
}

/* Says what is wrong with rows->culprit, or returns NULL and fills "rows". */
const char *
bgv_rows_fault(const char *page, BlockNumber block, const BgvXacts *xacts,
			   BgvRows *rows)
{
	Judgement judgement;

	judgement.page = page;
	judgement.block = block;
	judgement.xacts = xacts;
	judgement.rows = rows;
	judgement.has_chains = false;
	rows->culprit = rows->count = bgv_item_count(page);
	if (rows->count > MaxHeapTuplesPerPage)
		return "is beyond the most that a page can have";
	for (int offset = 1; offset <= rows->count; offset++)
	{
		const ItemIdData *item = bgv_item_at(page, offset);
		const char *fault;

		rows->fates[offset] = BGV_ROW_NONE;
		rows->live[offset] = InvalidOffsetNumber;
		judgement.has_chains |= ItemIdIsRedirected(item);
		if (ItemIdIsNormal(item) &&
			(fault = row_fault(&judgement, offset)) != NULL)
		{
			rows->culprit = offset;
			return fault;
		}
	}
	return judgement.has_chains ? chains_fault(&judgement) : NULL;
}

/*
 * For a row whose insertion has committed: an aborted one may have columns
 * that went with its transaction.  If a single value is at fault, that is
 * values->count, which is otherwise negative after a fault.
 */
const char *
bgv_row_values_fault(const char *page, OffsetNumber offset,
					 const BgvShape *shapes, int columns, BgvValues *values)
{
	HeapTupleHeader row = bgv_row_at(page, offset);
	size_t length = bgv_item_at(page, offset)->lp_len - row->t_hoff;
	const char *fault;

	values->count = -1;
	if (HeapTupleHeaderGetNatts(row) > columns)
		return "has more columns than its table";
	fault =
		bgv_split_values(shapes, HeapTupleHeaderGetNatts(row),
						 row->t_infomask & HEAP_HASNULL ? row->t_bits : NULL,
						 (char *) row + row->t_hoff, length, values);
	if (fault != NULL || values->end == length)
		return fault;
	values->count = -1;
	return "is longer than its values";
}

static bool
is_frozen(HeapTupleHeader row, bool judge_lockers)
{
	TransactionId xmax = HeapTupleHeaderGetRawXmax(row);

	return !TransactionIdIsNormal(HeapTupleHeaderGetXmin(row)) &&
		   (!judge_lockers || (row->t_infomask & HEAP_XMAX_IS_MULTI
								   ? !MultiXactIdIsValid(xmax)
								   : !TransactionIdIsNormal(xmax)));
}

/*
 * Compares a page with its bits in the visibility map.  Whether a committed
 * row is old enough is not judged, as the server's horizon can move back.
 */
const char *
bgv_map_bits_fault(const char *page, const BgvRows *rows, uint8 bits,
				   bool judge_lockers)
{
	/* Up to 15, a race in vacuum can leave the all-frozen bit alone. */
	if (!(bits & VISIBILITYMAP_ALL_VISIBLE))
		return NULL;
	if (!PageIsAllVisible((Page) page))
		return "is marked all-visible, but its own flag says otherwise";
	for (int offset = 1; offset <= rows->count; offset++)
	{
		BgvRowFate fate = rows->fates[offset];

		if (ItemIdIsDead(bgv_item_at(page, offset)) ||
			fate == BGV_ROW_ABORTED || fate == BGV_ROW_DELETED)
			return "is marked all-visible, but has a dead row";
		if ((bits & VISIBILITYMAP_ALL_FROZEN) && fate != BGV_ROW_NONE &&
			!is_frozen(bgv_row_at(page, offset), judge_lockers))
			return "is marked all-frozen, but has a row that is not";
	}
	return NULL;
}
