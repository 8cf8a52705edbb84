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

/*
 * Applies the server's own checks, which leave out the structure.  "sum" is
 * from bgv_checksum_pages(), and only matters if "checksums" is set.
 */
BgvPageState
bgv_judge_header(const char *page, bool checksums, uint32 sum)
{
	const PageHeaderData *header = bgv_page_header(page);

	if (header->pd_upper == 0 && is_all_zero(page))
		return BGV_PAGE_ZERO;
	if (checksums && bgv_fold_checksum(sum) != header->pd_checksum)
		return BGV_PAGE_BAD_CHECKSUM;
	return bgv_header_is_sane(page) ? BGV_PAGE_SOUND : BGV_PAGE_BAD_HEADER;
}

/*
 * Judges the pages whose state is BGV_PAGE_SOUND on entry.  Structure is
 * examined only without checksums: a right checksum vouches for it.
 */
void
bgv_judge_pages(const char *pages, BlockNumber first, int count, bool checksums,
				BgvLayout layout, BgvPageState *states)
{
	uint32 sums[BGV_CHUNK_PAGES];

	Assert(count <= BGV_CHUNK_PAGES);
	if (checksums)
		bgv_checksum_pages(pages, first, count, sums);
	for (int i = 0; i < count; i++)
	{
		const char *page = pages + (size_t) i * BLCKSZ;

		if (states[i] != BGV_PAGE_SOUND)
			continue;
		states[i] = bgv_judge_header(page, checksums, checksums ? sums[i] : 0);
		if (states[i] == BGV_PAGE_SOUND && !checksums &&
			bgv_structure_fault(page, first + i, layout) != NULL)
			states[i] = BGV_PAGE_BAD_STRUCTURE;
	}
}
