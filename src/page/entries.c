/*
 * entries.c
 *	  Rules for the pages and entries of a B-tree, and for the keys of GIN.
 *	  The page's structure must be sound.  Pure functions.
 */
#include "postgres.h"

#include "access/ginblock.h"

#include "page/entries.h"

/* No tree has this many levels, as each page has several downlinks. */
#define MAX_LEVEL 64

const char *
bgv_btree_meta_fault(const char *page)
{
	const BTMetaPageData *meta = BTPageGetMeta((Page) page);

	if (meta->btm_version < BTREE_MIN_VERSION ||
		meta->btm_version > BTREE_VERSION)
		return "the metapage has an unknown version";
	if (meta->btm_level >= MAX_LEVEL || meta->btm_fastlevel > meta->btm_level ||
		(meta->btm_root == P_NONE) != (meta->btm_fastroot == P_NONE))
		return "the metapage describes an impossible root";
	return NULL;
}

/* For any page but the metapage. */
const char *
bgv_btree_page_fault(const char *page)
{
	BTPageOpaque opaque = bgv_btree_opaque(page);
	int count = bgv_item_count(page);

	if (P_ISDELETED(opaque))
		return NULL;
	if (P_HAS_FULLXID(opaque))
		return "a page that is in use has the mark of a deleted one";
	if (P_ISLEAF(opaque) != (opaque->btpo_level == 0))
		return "a page's level and its flags disagree";
	if (!P_ISLEAF(opaque) && (P_ISHALFDEAD(opaque) || P_HAS_GARBAGE(opaque)))
		return "an inner page has flags that only a leaf can have";
	if (P_ISHALFDEAD(opaque) && (P_RIGHTMOST(opaque) || count != P_HIKEY))
		return "a page that is being deleted is still needed";
	if (count > MaxIndexTuplesPerPage)
		return "a page has more entries than can fit";
	if (count < P_FIRSTDATAKEY(opaque) - (P_ISLEAF(opaque) ? 1 : 0))
		return "a page lacks its high key or its first downlink";
	return NULL;
}

static bool
is_zero(const char *start, const char *end)
{
	while (start < end && *start == 0)
		start++;
	return start == end;
}

/* Are the flags and the unused bytes as index_form_tuple() leaves them? */
static bool
is_as_formed(IndexTuple tuple, size_t end, const BgvShape *shapes,
			 const BgvValues *values)
{
	const char *data = (char *) tuple + IndexInfoFindDataOffset(tuple->t_info);
	const char *bitmap_end = (char *) (tuple + 1) + (values->count + 7) / 8;
	uint16 flags = 0;

	for (int i = 0; i < values->count; i++)
	{
		if (values->nulls[i])
			flags |= INDEX_NULL_MASK;
		else if (shapes[i].length < 0)
			flags |= INDEX_VAR_MASK;
	}
	return flags == (tuple->t_info & (INDEX_NULL_MASK | INDEX_VAR_MASK)) &&
		   values->padding == 0 &&
		   is_zero(data + values->end, (char *) tuple + end) &&
		   (!(flags & INDEX_NULL_MASK) ||
			(is_zero(bitmap_end, data) &&
			 (uint8) bitmap_end[-1] >> 1 >> (values->count - 1) % 8 == 0));
}

/* "end" is where the tuple's values must have ended. */
static const char *
values_fault(IndexTuple tuple, size_t end, const BgvShape *shapes,
			 BgvEntry *entry, bool is_of_row)
{
	size_t start = IndexInfoFindDataOffset(tuple->t_info);
	BgvValues values = {entry->values, entry->nulls};

	if (start > end ||
		bgv_split_values(shapes, entry->columns,
						 IndexTupleHasNulls(tuple) ? (bits8 *) (tuple + 1)
												   : NULL,
						 (char *) tuple + start, end - start, &values) != NULL)
		return "an entry's key cannot be decoded";
	entry->any_packed = values.any_packed;
	return !is_of_row || is_as_formed(tuple, end, shapes, &values)
			   ? NULL
			   : "an entry has stray bits beside its key";
}

static const char *
pivot_fault(IndexTuple tuple, const BgvKeyShape *shape, BgvEntry *entry)
{
	size_t end = IndexTupleSize(tuple);

	entry->columns = shape->key_columns;
	if (BTreeTupleIsPivot(tuple))
		entry->columns = tuple->t_tid.ip_posid & BT_OFFSET_MASK;
	else if (shape->tid_is_key || BTreeTupleIsPosting(tuple))
		return "an entry stands where a pivot must";
	if (entry->columns < (shape->tid_is_key ? 1 : shape->key_columns) ||
		entry->columns > shape->key_columns)
		return "a pivot has the wrong number of columns";
	if (shape->tid_is_key && (tuple->t_tid.ip_posid & BT_PIVOT_HEAP_TID_ATTR))
	{
		if (entry->columns != shape->key_columns ||
			end < sizeof(IndexTupleData) + sizeof(ItemPointerData) ||
			end % MAXIMUM_ALIGNOF != 0)
			return "a pivot has a row pointer that it cannot have";
		end -= sizeof(ItemPointerData);
		entry->tids = (ItemPointer) ((char *) tuple + end);
		entry->tid_count = 1;
	}
	return values_fault(tuple, end, shape->shapes, entry, false);
}

static const char *
posting_list_fault(IndexTuple tuple, const BgvKeyShape *shape, BgvEntry *entry)
{
	size_t start = ItemPointerGetBlockNumberNoCheck(&tuple->t_tid);

	entry->tid_count = tuple->t_tid.ip_posid & BT_OFFSET_MASK;
	if (!shape->tid_is_key || shape->columns != shape->key_columns ||
		(tuple->t_tid.ip_posid & BT_PIVOT_HEAP_TID_ATTR) ||
		entry->tid_count < 2 || start % MAXIMUM_ALIGNOF != 0 ||
		MAXALIGN(start + entry->tid_count * sizeof(ItemPointerData)) !=
			IndexTupleSize(tuple))
		return "an entry has an impossible list of rows";
	entry->tids = (ItemPointer) ((char *) tuple + start);
	for (int i = 1; i < entry->tid_count; i++)
	{
		if (bgv_tid_number(&entry->tids[i - 1]) >=
			bgv_tid_number(&entry->tids[i]))
			return "an entry's list of rows is out of order";
	}
	return values_fault(tuple, start, shape->shapes, entry, true);
}

/* The page must be in use, and have passed bgv_btree_page_fault(). */
const char *
bgv_btree_entry_fault(const char *page, int offset, const BgvKeyShape *shape,
					  BgvEntry *entry)
{
	BTPageOpaque opaque = bgv_btree_opaque(page);
	const ItemIdData *item = bgv_item_at(page, offset);
	IndexTuple tuple = bgv_tuple_at(page, offset);

	entry->columns = entry->tid_count = 0;
	entry->any_packed = false;
	entry->is_dead = ItemIdIsDead(item);
	if (!ItemIdIsNormal(item) && !entry->is_dead)
		return "an entry's line pointer is not in use";

	/* The first downlink has no key.  Before 11, it did not say so. */
	if (!P_ISLEAF(opaque) && offset == P_FIRSTDATAKEY(opaque))
		return !shape->tid_is_key ||
					   (BTreeTupleIsPivot(tuple) &&
						(tuple->t_tid.ip_posid & BT_OFFSET_MASK) == 0)
				   ? NULL
				   : "a page's first downlink has a key";
	if (!P_ISLEAF(opaque) || offset < P_FIRSTDATAKEY(opaque))
		return pivot_fault(tuple, shape, entry);
	if (BTreeTupleIsPivot(tuple))
		return "a pivot stands where an entry must";
	entry->columns = shape->columns;
	if (BTreeTupleIsPosting(tuple))
		return posting_list_fault(tuple, shape, entry);
	entry->tids = &tuple->t_tid;
	entry->tid_count = 1;
	return values_fault(tuple, IndexTupleSize(tuple), shape->shapes, entry,
						true);
}

/*
 * For a page of the entry tree.  The key becomes the entry's only value.  Keys
 * are ordered by column, counted from 0, then by category, then by value.
 */
const char *
bgv_gin_entry_fault(const char *page, int offset, const BgvKeyShape *shape,
					BgvEntry *entry, int *column, int *category)
{
	IndexTuple tuple = bgv_tuple_at(page, offset);
	size_t start = IndexInfoFindDataOffset(tuple->t_info);
	size_t number_size = shape->columns > 1 ? sizeof(int16) : 0;
	size_t end = IndexTupleSize(tuple);
	BgvShape shapes[2] = {{sizeof(int16), sizeof(int16), true}};
	const char *fault;

	if (start + number_size + (IndexTupleHasNulls(tuple) ? 1 : 0) > end)
		return "an entry is too short for its key";
	*column = number_size ? *(int16 *) ((char *) tuple + start) - 1 : 0;
	if (*column < 0 || *column >= shape->columns)
		return "an entry is of a column that the index lacks";
	entry->columns = number_size ? 2 : 1;
	shapes[entry->columns - 1] = shape->shapes[*column];
	fault = values_fault(tuple, end, shapes, entry, false);
	if (fault != NULL)
		return fault;
	entry->values[0] = entry->values[entry->columns - 1];
	entry->nulls[0] = entry->nulls[entry->columns - 1];
	entry->columns = 1;
	entry->tid_count = 0;
	*category = GIN_CAT_NORM_KEY;
	if (entry->nulls[0] && start + number_size < end)
		*category = *((uint8 *) tuple + start + number_size);
	return entry->nulls[0] == (*category == GIN_CAT_NORM_KEY)
			   ? "an entry's key is missing"
			   : NULL;
}
