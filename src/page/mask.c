/*
 * mask.c
 *	  Blanks what may change in a page without WAL.  Pure functions.
 *
 * Between two WAL records of a page, its masked image is the same at all
 * times: on the primary, after crash recovery, and on standbys.  The
 * exceptions are for callers to leave out:
 *
 * - the pages that bgv_page_has_fingerprint() denies;
 * - blank pages.  The server initializes a new or recycled page before it logs
 *   anything, which also resets the LSN, and may never get further;
 * - files that are filled first and logged afterwards, or never: those of
 *   uncommitted relations, of indexes that are not yet ready for insertions,
 *   and of unlogged relations.
 *
 * The LSN is not part of the image, and may differ where the images agree.
 */
#include "postgres.h"

#include "port/atomics.h"

#include "page/header.h"
#include "page/mask.h"
#include "page/structure.h"

/*
 * Fills "masked", a MAXALIGNed block.  Returns false if the layout is unknown,
 * or the page is zero or malformed: the server's masks trust a page, and would
 * raise an error or write outside it.
 *
 * Only the copy is examined, so "page" may be changing meanwhile.
 */
bool
bgv_page_mask(const char *page, BlockNumber block, BgvLayout layout,
			  char *masked)
{
	if (layout == BGV_LAYOUT_UNKNOWN)
		return false;
	memcpy(masked, page, BLCKSZ);
	pg_compiler_barrier();
	if (!bgv_header_is_sane(masked) ||
		bgv_structure_fault(masked, block, layout) != NULL)
		return false;
	bgv_layouts[layout].mask(masked, block);
	return true;
}

/* Does every change to this page's masked image come with a WAL record? */
bool
bgv_page_has_fingerprint(BgvLayout layout, BlockNumber block)
{
	return block >= bgv_layouts[layout].first_logged_block;
}

/*
 * Does "page" lack a change that "newer" has?  The LSN alone cannot tell, as
 * visibilitymap_set() and _hash_freeovflpage() stamp buffers without changing
 * or dirtying them.  "newer" may be a buffer that is not locked, and then the
 * answer is only a suspicion.
 */
bool
bgv_page_is_stale(const char *page, const char *newer, BlockNumber block,
				  BgvLayout layout)
{
	PGAlignedBlock masked_page;
	PGAlignedBlock masked_newer;

	if (bgv_page_lsn(page) >= bgv_page_lsn(newer) ||
		!bgv_page_mask(newer, block, layout, masked_newer.data))
		return false;
	return !bgv_page_mask(page, block, layout, masked_page.data) ||
		   memcmp(masked_page.data, masked_newer.data, BLCKSZ) != 0;
}
