/*
 * vacuumed.c
 *	  A page can be the current one and still not fit.  Runs in repairs on a
 *	  primary.
 *
 * Vacuum passes over a zeroed or lost page without an error, and leaves no WAL
 * that names it.  It then frees rows that the index page still points at, and
 * moves the table's horizons past rows that it never froze.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/multixact.h"

#include "judge/restored.h"
#include "remedy/vacuumed.h"

/* It stops at a page that it cannot read, or a relation that it cannot open. */
bool
bgv_vacuum_may_have_missed(const BgvFinding *finding)
{
	BgvSegment first = {.fork = finding->fork};

	return !bgv_damage_stayed_out(finding) &&
		   bgv_stat_segment(&first) != ENOENT;
}

const char *
bgv_index_objection(const BgvFinding *finding, const BgvBadPage *bad)
{
	if (bad->layout == BGV_LAYOUT_HEAP || bad->layout == BGV_LAYOUT_SEQUENCE ||
		!bgv_vacuum_may_have_missed(finding))
		return NULL;
	return "vacuum may have passed over it, so its entries could point at other rows by now; REINDEX instead";
}

static bool
is_before(TransactionId xid, TransactionId horizon)
{
	return TransactionIdIsNormal(xid) && TransactionIdIsNormal(horizon) &&
		   TransactionIdPrecedes(xid, horizon);
}

static bool
is_behind_horizons(const BgvHold *hold, HeapTupleHeader row)
{
	TransactionId xmax = HeapTupleHeaderGetRawXmax(row);

	if (is_before(HeapTupleHeaderGetXmin(row), hold->frozen_xid))
		return true;
	if (!(row->t_infomask & HEAP_XMAX_IS_MULTI))
		return is_before(xmax, hold->frozen_xid);
	return MultiXactIdIsValid(xmax) &&
		   MultiXactIdIsValid(hold->min_multixact) &&
		   !HEAP_LOCKED_UPGRADED(row->t_infomask) &&
		   MultiXactIdPrecedes(xmax, hold->min_multixact);
}

/* For a page that is blank or well formed. */
const char *
bgv_horizon_objection(const BgvHold *hold, const char *page)
{
	if (hold->owner.rules.layout != BGV_LAYOUT_HEAP)
		return NULL;
	for (int offset = PageGetMaxOffsetNumber((Page) page); offset > 0; offset--)
	{
		ItemId item = PageGetItemId((Page) page, offset);

		if (ItemIdIsNormal(item) &&
			is_behind_horizons(
				hold, (HeapTupleHeader) PageGetItem((Page) page, item)))
			return "vacuum has frozen the table without its rows, and would fail on them from now on; copy them from a standby with SQL instead";
	}
	return NULL;
}
