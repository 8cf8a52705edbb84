/*
 * fuzz_page.c
 *	  A libFuzzer target: the page rules stay inside any page, and never take
 *	  one with data for zero.
 */
#include "postgres.h"

#include "access/nbtree.h"

#include "page/rules.h"

static void
judge(const char *page, BlockNumber block, bool checksums, BgvLayout layout)
{
	static const char zeros[BLCKSZ];
	BgvPageState state = BGV_PAGE_SOUND;

	bgv_judge_pages(page, block, 1, checksums, layout, &state);
	if ((state == BGV_PAGE_ZERO) != (memcmp(page, zeros, BLCKSZ) == 0))
		abort();
}

/* Chance seldom makes a header good enough for the interior to be examined. */
static void
mend_header(char *page, size_t special_size)
{
	PageHeader header = (PageHeader) page;

	header->pd_flags &= PD_VALID_FLAG_BITS;
	header->pd_special = BLCKSZ - MAXALIGN(special_size);
	header->pd_upper %= BLCKSZ;
	header->pd_lower %= header->pd_upper + 1;
	header->pd_pagesize_version = BLCKSZ | PG_PAGE_LAYOUT_VERSION;
}

/* The input's halves go to the page's two ends, as a page fills from both. */
int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	char *page = calloc(1, BLCKSZ);
	char *newer = malloc(BLCKSZ);
	size_t half = Min(size, BLCKSZ) / 2;

	memcpy(page, data, half);
	memcpy(page + BLCKSZ - half, data + size - half, half);
	judge(page, size, true, BGV_LAYOUT_UNKNOWN);
	judge(page, 0, false, BGV_LAYOUT_HEAP);
	judge(page, 1, false, BGV_LAYOUT_BTREE);
	mend_header(page, 0);
	judge(page, 0, false, BGV_LAYOUT_HEAP);
	mend_header(page, sizeof(BTPageOpaqueData));
	judge(page, 0, false, BGV_LAYOUT_BTREE);
	judge(page, 1, false, BGV_LAYOUT_BTREE);

	/* A later LSN alone does not make a page stale. */
	memcpy(newer, page, BLCKSZ);
	PageSetLSN((Page) newer, PG_UINT64_MAX);
	if (bgv_header_is_sane(page) && bgv_page_is_stale(page, newer))
		abort();
	free(newer);
	free(page);
	return 0;
}
