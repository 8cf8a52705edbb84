/*
 * rules.c
 *	  Rules that hold for the pages of every access method.  Pure functions.
 *
 * The server's PageIsVerified() obeys ignore_checksum_failure and logs, so it
 * cannot be the judge.  These rules accept just the pages that it accepts.
 */
#include "postgres.h"

#include "page/checksum.h"
#include "page/rules.h"

static bool
is_all_zero(const char *page)
{
	return page[0] == 0 && memcmp(page, page + 1, BLCKSZ - 1) == 0;
}

bool
bgv_header_is_sane(const char *page)
{
	const PageHeaderData *header = bgv_page_header(page);

	return header->pd_upper != 0 &&
		   (header->pd_flags & ~PD_VALID_FLAG_BITS) == 0 &&
		   header->pd_lower <= header->pd_upper &&
		   header->pd_upper <= header->pd_special &&
		   header->pd_special <= BLCKSZ &&
		   header->pd_special % MAXIMUM_ALIGNOF == 0;
}

/*
 * Judges the pages whose state is BGV_PAGE_SOUND on entry.  Structure is
 * examined only without checksums: a right checksum vouches for it.
 */
void
bgv_judge_pages(const char *pages, BlockNumber first, int count, bool checksums,
				BgvLayout layout, BgvPageState *states)
{
	uint16 sums[BGV_CHUNK_PAGES];

	Assert(count <= BGV_CHUNK_PAGES);
	if (checksums)
		bgv_checksum_pages(pages, first, count, sums);
	for (int i = 0; i < count; i++)
	{
		const char *page = pages + (size_t) i * BLCKSZ;

		if (states[i] != BGV_PAGE_SOUND)
			continue;
		if (bgv_page_header(page)->pd_upper == 0 && is_all_zero(page))
			states[i] = BGV_PAGE_ZERO;
		else if (checksums && sums[i] != bgv_page_header(page)->pd_checksum)
			states[i] = BGV_PAGE_BAD_CHECKSUM;
		else if (!bgv_header_is_sane(page))
			states[i] = BGV_PAGE_BAD_HEADER;
		else if (!checksums && bgv_structure_fault(page, first + i, layout))
			states[i] = BGV_PAGE_BAD_STRUCTURE;
	}
}

/*
 * Is the page zero, or initialized but never used?  Initializing is not
 * WAL-logged, so a crash may turn the one into the other.
 */
bool
bgv_page_is_blank(const char *page)
{
	return bgv_page_header(page)->pd_lower <= SizeOfPageHeaderData &&
		   bgv_page_lsn(page) == InvalidXLogRecPtr;
}

/*
 * Does "page" lack a change that "newer" has?  The LSN alone cannot tell, as
 * visibilitymap_set() and _hash_freeovflpage() stamp buffers without dirtying
 * them.  The flags of line pointers are hints, and are not compared.
 */
bool
bgv_page_is_stale(const char *page, const char *newer)
{
	const PageHeaderData *a = bgv_page_header(page);
	const PageHeaderData *b = bgv_page_header(newer);
	int items = PageGetMaxOffsetNumber((Page) page);

	if (bgv_page_lsn(page) >= bgv_page_lsn(newer))
		return false;
	if (a->pd_lower != b->pd_lower || a->pd_upper != b->pd_upper)
		return true;
	for (int i = 0; i < items; i++)
	{
		if (a->pd_linp[i].lp_off != b->pd_linp[i].lp_off ||
			a->pd_linp[i].lp_len != b->pd_linp[i].lp_len)
			return true;
	}
	return false;
}
