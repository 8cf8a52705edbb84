/*
 * items.h
 *	  The parts of a page whose structure is sound.  Pure functions.
 */
#ifndef BGV_ITEMS_H
#define BGV_ITEMS_H

#include "page/header.h"

static inline int
bgv_item_count(const char *page)
{
	return PageGetMaxOffsetNumber((Page) page);
}

static inline const ItemIdData *
bgv_item_at(const char *page, int offset)
{
	return &bgv_page_header(page)->pd_linp[offset - 1];
}

static inline void *
bgv_tuple_at(const char *page, int offset)
{
	return (char *) page + bgv_item_at(page, offset)->lp_off;
}

static inline void *
bgv_special_space(const char *page)
{
	return (char *) page + bgv_page_header(page)->pd_special;
}

#endif
