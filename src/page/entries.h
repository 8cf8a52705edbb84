/*
 * entries.h
 *	  Takes index entries apart.
 */
#ifndef BGV_ENTRIES_H
#define BGV_ENTRIES_H

#include "access/nbtree.h"

#include "page/items.h"
#include "page/values.h"

/* An index tuple, or the key that a row should have. */
typedef struct BgvEntry
{
	int columns; /* fewer than the index has in a truncated pivot */
	bool any_packed;
	bool is_dead;
	int tid_count;
	const ItemPointerData *tids;
	bool nulls[INDEX_MAX_KEYS];
	Datum values[INDEX_MAX_KEYS];
} BgvEntry;

typedef struct BgvKeyShape
{
	int columns;
	int key_columns;
	bool tid_is_key; /* not in B-trees from before PostgreSQL 12 */
	bool may_deduplicate;
	BgvShape shapes[INDEX_MAX_KEYS];
} BgvKeyShape;

extern const char *bgv_btree_meta_fault(const char *page);
extern const char *bgv_btree_page_fault(const char *page);
extern const char *bgv_btree_entry_fault(const char *page, int offset,
										 const BgvKeyShape *shape,
										 BgvEntry *entry);
extern const char *bgv_gin_entry_fault(const char *page, int offset,
									   const BgvKeyShape *shape,
									   BgvEntry *entry, int *column,
									   int *category);

static inline BTPageOpaque
bgv_btree_opaque(const char *page)
{
	return bgv_special_space(page);
}

static inline BlockNumber
bgv_btree_downlink(const char *page, int offset)
{
	return BTreeTupleGetDownLink(bgv_tuple_at(page, offset));
}

/* Orders as ItemPointerCompare() does, and accepts any bytes. */
static inline int64
bgv_tid_number(const ItemPointerData *tid)
{
	return (int64) ItemPointerGetBlockNumberNoCheck(tid) << 16 |
		   ItemPointerGetOffsetNumberNoCheck(tid);
}

#endif
