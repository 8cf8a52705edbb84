/*
 * structure.c
 *	  Holds a page to the rules of its layout.  Pure functions.
 */
#include "postgres.h"

#include "page/header.h"
#include "page/structure.h"

/* Says what is wrong, or returns NULL.  The header must be sane. */
const char *
bgv_structure_fault(const char *page, BlockNumber block, BgvLayout layout)
{
	const PageHeaderData *header = bgv_page_header(page);
	const BgvLayoutInfo *info = &bgv_layouts[layout];

	if (layout == BGV_LAYOUT_UNKNOWN)
		return NULL;
	if (header->pd_pagesize_version != (BLCKSZ | PG_PAGE_LAYOUT_VERSION))
		return "the page size or layout version is wrong";
	if (header->pd_lower < SizeOfPageHeaderData)
		return "the free space begins inside the page header";
	if (header->pd_special != BLCKSZ - MAXALIGN(info->special_size))
		return "the special space has the wrong size";
	return info->fault(page, block);
}

/*
 * May this page of a committed relation have an LSN past the end of WAL?  The
 * server's other writes that skip shared buffers go to files that a crash
 * leaves without an owner, or to an index that it leaves unready.  The header
 * must be sane.
 */
bool
bgv_page_may_precede_wal(const char *page, BlockNumber block, BgvLayout layout)
{
	const BgvLayoutInfo *info = &bgv_layouts[layout];

	return info->may_precede_wal != NULL &&
		   bgv_structure_fault(page, block, layout) == NULL &&
		   info->may_precede_wal(page);
}
