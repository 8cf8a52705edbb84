/*
 * structure.c
 *	  Rules for the interior of heap and B-tree pages.  Pure functions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"

#include "page/rules.h"

static const char *
storage_fault(const PageHeaderData *header, const ItemIdData *item,
			  size_t least_length)
{
	if (item->lp_off < header->pd_upper ||
		item->lp_off + item->lp_len > header->pd_special)
		return "a line pointer reaches outside the page's tuple space";
	if (item->lp_off % MAXIMUM_ALIGNOF != 0)
		return "a line pointer is not aligned";
	if (item->lp_len < least_length)
		return "a tuple is shorter than its header";
	return NULL;
}

static const char *
heap_fault(const char *page, int items)
{
	const PageHeaderData *header = bgv_page_header(page);

	if (header->pd_special != BLCKSZ)
		return "a heap page has a special space";
	for (int i = 0; i < items; i++)
	{
		const ItemIdData *item = &header->pd_linp[i];
		const HeapTupleHeaderData *tuple;
		const char *fault;

		if (ItemIdIsRedirected(item) &&
			(item->lp_off < FirstOffsetNumber || item->lp_off > items))
			return "a line pointer redirects to one that does not exist";
		if (!ItemIdIsNormal(item))
			continue;
		fault = storage_fault(header, item, SizeofHeapTupleHeader);
		if (fault != NULL)
			return fault;
		tuple = (const HeapTupleHeaderData *) (page + item->lp_off);
		if (tuple->t_hoff < SizeofHeapTupleHeader ||
			tuple->t_hoff > item->lp_len ||
			tuple->t_hoff % MAXIMUM_ALIGNOF != 0)
			return "a tuple's header has an impossible length";
	}
	return NULL;
}

static const char *
btree_fault(const char *page, BlockNumber block, int items)
{
	const PageHeaderData *header = bgv_page_header(page);
	const BTPageOpaqueData *opaque;

	if (header->pd_special != BLCKSZ - MAXALIGN(sizeof(BTPageOpaqueData)))
		return "a B-tree page has a special space of the wrong size";
	opaque = (const BTPageOpaqueData *) (page + header->pd_special);
	if (block == BTREE_METAPAGE)
		return P_ISMETA(opaque) &&
					   BTPageGetMeta((Page) page)->btm_magic == BTREE_MAGIC
				   ? NULL
				   : "the first page is not a B-tree metapage";
	if (P_ISMETA(opaque))
		return "a B-tree page other than the first is a metapage";

	/* A deleted page keeps a transaction ID in place of line pointers. */
	if (P_ISDELETED(opaque))
		return NULL;
	for (int i = 0; i < items; i++)
	{
		const ItemIdData *item = &header->pd_linp[i];
		const char *fault = storage_fault(header, item, sizeof(IndexTupleData));

		if (fault != NULL)
			return fault;
		if (IndexTupleSize((IndexTuple) (page + item->lp_off)) != item->lp_len)
			return "an index tuple and its line pointer differ in length";
	}
	return NULL;
}

/* Says what is wrong, or returns NULL.  The header must be sane. */
const char *
bgv_structure_fault(const char *page, BlockNumber block, BgvLayout layout)
{
	const PageHeaderData *header = bgv_page_header(page);
	int items = PageGetMaxOffsetNumber((Page) page);

	if (layout == BGV_LAYOUT_UNKNOWN)
		return NULL;
	if (header->pd_pagesize_version != (BLCKSZ | PG_PAGE_LAYOUT_VERSION))
		return "the page size or layout version is wrong";
	if (header->pd_lower < SizeOfPageHeaderData ||
		header->pd_lower % sizeof(ItemIdData) != 0)
		return "the line pointer array has an impossible length";
	return layout == BGV_LAYOUT_HEAP ? heap_fault(page, items)
									 : btree_fault(page, block, items);
}
