/*
 * heaprows.h
 *	  Do the rows of a heap page say only possible things?
 */
#ifndef BGV_HEAPROWS_H
#define BGV_HEAPROWS_H

#include "access/htup_details.h"

#include "page/items.h"
#include "page/values.h"

typedef enum BgvXactState
{
	BGV_XACT_RUNNING,
	BGV_XACT_COMMITTED,
	BGV_XACT_ABORTED
} BgvXactState;

/* The functions are asked only about IDs that are within the horizons. */
typedef struct BgvXacts
{
	TransactionId oldest;
	TransactionId next; /* read after the page was */
	MultiXactId oldest_multi;
	MultiXactId next_multi;
	BgvXactState (*state)(TransactionId xid, bool hinted_committed);
	TransactionId (*updater)(MultiXactId multi, uint16 infomask);
} BgvXacts;

/* From BGV_ROW_DELETED on, the insertion has committed. */
typedef enum BgvRowFate
{
	BGV_ROW_NONE, /* the line pointer has no tuple */
	BGV_ROW_ABORTED,
	BGV_ROW_INSERTING,
	BGV_ROW_DELETED,
	BGV_ROW_DELETING,
	BGV_ROW_LIVE
} BgvRowFate;

/* The arrays are indexed by offset number. */
typedef struct BgvRows
{
	int count;
	OffsetNumber culprit; /* of a fault */
	uint8 fates[MaxHeapTuplesPerPage + 1];

	/* Where an index entry would point: the live version, if there is one. */
	OffsetNumber live[MaxHeapTuplesPerPage + 1];
} BgvRows;

extern const char *bgv_rows_fault(const char *page, BlockNumber block,
								  const BgvXacts *xacts, BgvRows *rows);
extern const char *bgv_row_values_fault(const char *page, OffsetNumber offset,
										const BgvShape *shapes, int columns,
										BgvValues *values);
extern const char *bgv_map_bits_fault(const char *page, const BgvRows *rows,
									  uint8 bits, bool judge_lockers);

static inline HeapTupleHeader
bgv_row_at(const char *page, OffsetNumber offset)
{
	return bgv_tuple_at(page, offset);
}

/* May an index entry point here? */
static inline bool
bgv_is_chain_root(const char *page, OffsetNumber offset)
{
	const ItemIdData *item;

	if (offset < FirstOffsetNumber || offset > bgv_item_count(page))
		return false;
	item = bgv_item_at(page, offset);
	return ItemIdIsNormal(item)
			   ? !HeapTupleHeaderIsHeapOnly(bgv_row_at(page, offset))
			   : ItemIdIsUsed(item);
}

#endif
