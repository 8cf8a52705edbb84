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

/*
 * Likewise, for pages of one group.  Also gives the fingerprint of each that
 * is sound or zero.  A page whose sum is unchanged needs no further look.  A
 * blank page in place of rows counts as zero, for the rules on losses to judge.
 */
void
bgv_judge_witnessed_pages(const char *pages, BlockNumber first, int count,
						  bool checksums, BgvLayout layout,
						  const BgvWitness *witness, BgvPageState *states,
						  BgvFingerprint *prints)
{
	uint32 sums[BGV_CHUNK_PAGES];

	Assert(bgv_place_in_group(first) + count <= BGV_GROUP_PAGES);
	bgv_checksum_pages(pages, first, count, sums);
	for (int i = 0; i < count; i++)
	{
		const char *page = pages + (size_t) i * BLCKSZ;
		BlockNumber block = first + i;

		if (states[i] == BGV_PAGE_SOUND)
			states[i] = bgv_judge_header(page, checksums, sums[i]);
		prints[i] = states[i] == BGV_PAGE_SOUND
						? bgv_witness_print(witness, block)
						: (BgvFingerprint){.raw = BGV_PRINT_SEEN};
		if (states[i] != BGV_PAGE_SOUND ||
			bgv_print_is_current(prints[i], sums[i]))
			continue;
		prints[i] = bgv_fingerprint_of(page, block, layout, sums[i]);
		if (!checksums && !bgv_print_has(prints[i], BGV_PRINT_HAS_SUMS) &&
			bgv_structure_fault(page, block, layout) != NULL)
			states[i] = BGV_PAGE_BAD_STRUCTURE;
		else if (bgv_witness_contradicts(witness, page, block, prints[i]))
			states[i] = BGV_PAGE_CHANGED;
		else if (layout == BGV_LAYOUT_HEAP && bgv_page_is_blank(page) &&
				 bgv_print_has(bgv_witness_print(witness, block),
							   BGV_PRINT_HAS_DATA))
			states[i] = BGV_PAGE_ZERO;
	}
}
