/*
 * search.c
 *	  Searches a B-tree on private copies of its pages.  Runs in a step.
 *
 * The server's search trusts each page, so on damage it can crash or never
 * end.  This one takes the same way, and checks all that it looks at.
 */
#include "postgres.h"

#include "deep/keys.h"
#include "deep/search.h"

/* Bounds a search whose links go round, or whose key fills many pages. */
#define MAX_PAGES 1000

const char bgv_search_too_long[] = "the search does not end";

/* Says what is wrong, or returns NULL. */
const char *
bgv_btree_read_meta(BgvIndex *index, BTMetaPageData *meta)
{
	const char *page = bgv_file_read(&index->subject.file, BTREE_METAPAGE);

	if (page == NULL)
		return index->subject.file.fault;
	*meta = *BTPageGetMeta((Page) page);
	index->shape.tid_is_key = meta->btm_version > BTREE_NOVAC_VERSION;
	index->shape.may_deduplicate =
		index->shape.tid_is_key && meta->btm_allequalimage;
	return bgv_btree_meta_fault(page);
}

/* As bgv_file_read(), for a page of the tree. */
const char *
bgv_btree_read_page(BgvIndex *index, BlockNumber block)
{
	BgvFile *file = &index->subject.file;
	const char *page = bgv_file_read(file, block);

	if (page != NULL)
		file->fault = block == BTREE_METAPAGE ? "the page is the metapage"
											  : bgv_btree_page_fault(page);
	return file->fault == NULL ? page : NULL;
}

/* Says what is wrong, or returns NULL. */
const char *
bgv_btree_read_entry(const BgvIndex *index, const char *page, int offset,
					 BgvEntry *entry)
{
	const char *fault =
		bgv_btree_entry_fault(page, offset, &index->shape, entry);

	return fault != NULL || !entry->any_packed
			   ? fault
			   : bgv_entry_unpack(index->shape.shapes, entry);
}

/* The last row of "a" against the first of "b".  Having none comes first. */
int
bgv_btree_compare_rows(const BgvEntry *a, const BgvEntry *b)
{
	int64 a_row =
		a->tid_count ? bgv_tid_number(&a->tids[a->tid_count - 1]) : -1;
	int64 b_row = b->tid_count ? bgv_tid_number(&b->tids[0]) : -1;

	return (a_row > b_row) - (a_row < b_row);
}

int
bgv_btree_compare(BgvCheck *check, BgvIndex *index, const BgvEntry *a,
				  const BgvEntry *b)
{
	int order = bgv_compare_keys(check, index, a, b);

	return order == 0 && index->shape.tid_is_key ? bgv_btree_compare_rows(a, b)
												 : order;
}

static void
move_to(BgvCursor *cursor, BlockNumber block)
{
	cursor->page = NULL;
	if (cursor->pages_left-- == 0)
		cursor->fault = bgv_search_too_long;
	else if (block != P_NONE &&
			 (cursor->page = bgv_btree_read_page(cursor->index, block)) == NULL)
		cursor->fault = cursor->index->subject.file.fault;
	if (cursor->page != NULL)
		cursor->offset = P_FIRSTDATAKEY(bgv_btree_opaque(cursor->page));
}

/* After a fault, the cursor has no page. */
static bool
is_before_key(BgvCheck *check, BgvCursor *cursor, int offset,
			  const BgvEntry *key)
{
	BgvEntry entry;

	cursor->fault =
		bgv_btree_read_entry(cursor->index, cursor->page, offset, &entry);
	if (cursor->fault != NULL)
		cursor->page = NULL;
	return cursor->page != NULL &&
		   bgv_btree_compare(check, cursor->index, &entry, key) < 0;
}

/* The first offset from "low" on whose entry is not before the key. */
static int
bisect(BgvCheck *check, BgvCursor *cursor, int low, const BgvEntry *key)
{
	int high = bgv_item_count(cursor->page) + 1;

	while (low < high && cursor->page != NULL)
	{
		int middle = (low + high) / 2;

		if (is_before_key(check, cursor, middle, key))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Sets the cursor before the first entry that is not before the key. */
void
bgv_btree_seek(BgvCheck *check, BgvIndex *index, const BgvEntry *key,
			   BgvCursor *cursor)
{
	BTMetaPageData meta = {0};

	*cursor = (BgvCursor){.index = index, .pages_left = MAX_PAGES};
	cursor->fault = bgv_btree_read_meta(index, &meta);
	if (cursor->fault == NULL)
		move_to(cursor, meta.btm_root);
	while (cursor->page != NULL)
	{
		BTPageOpaque opaque = bgv_btree_opaque(cursor->page);
		int offset;

		if (P_IGNORE(opaque) || (!P_RIGHTMOST(opaque) &&
								 is_before_key(check, cursor, P_HIKEY, key)))
		{
			move_to(cursor, opaque->btpo_next);
			continue;
		}
		if (cursor->page == NULL)
			return;
		if (P_ISLEAF(opaque))
		{
			cursor->offset = bisect(check, cursor, cursor->offset, key);
			return;
		}
		offset = bisect(check, cursor, cursor->offset + 1, key) - 1;
		if (cursor->page != NULL)
			move_to(cursor, bgv_btree_downlink(cursor->page, offset));
	}
}

/* Passes over dead entries, as a scan does.  The entry lasts until the next. */
bool
bgv_btree_next(BgvCursor *cursor, BgvEntry *entry)
{
	while (cursor->page != NULL)
	{
		BTPageOpaque opaque = bgv_btree_opaque(cursor->page);

		if (P_IGNORE(opaque) || cursor->offset > bgv_item_count(cursor->page))
		{
			move_to(cursor, opaque->btpo_next);
			continue;
		}
		cursor->fault = P_ISLEAF(opaque)
							? bgv_btree_read_entry(cursor->index, cursor->page,
												   cursor->offset++, entry)
							: "a leaf has an inner page as its neighbour";
		if (cursor->fault != NULL)
			cursor->page = NULL;
		else if (!entry->is_dead)
			return true;
	}
	return false;
}
