/*
 * search.h
 *	  Reads the pages and entries of a B-tree, and looks keys up.
 */
#ifndef BGV_SEARCH_H
#define BGV_SEARCH_H

#include "deep/check.h"

/* Nothing else may read the index's file while a cursor is in use. */
typedef struct BgvCursor
{
	BgvIndex *index;
	const char *page; /* NULL at the end, and after a fault */
	int offset;
	int pages_left;
	const char *fault;
} BgvCursor;

extern const char *bgv_btree_read_meta(BgvIndex *index, BTMetaPageData *meta);
extern const char *bgv_btree_read_page(BgvIndex *index, BlockNumber block);
extern const char *bgv_btree_read_entry(const BgvIndex *index, const char *page,
										int offset, BgvEntry *entry);
extern int bgv_btree_compare_rows(const BgvEntry *a, const BgvEntry *b);
extern int bgv_btree_compare(BgvCheck *check, BgvIndex *index,
							 const BgvEntry *a, const BgvEntry *b);
extern void bgv_btree_seek(BgvCheck *check, BgvIndex *index,
						   const BgvEntry *key, BgvCursor *cursor);
extern bool bgv_btree_next(BgvCursor *cursor, BgvEntry *entry);

/* A cursor that has this fault has only given up. */
extern const char bgv_search_too_long[];

#endif
