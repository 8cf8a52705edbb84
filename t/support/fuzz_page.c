/*
 * fuzz_page.c
 *	  A libFuzzer target: the page rules stay inside any page, and never take
 *	  one with data for zero; and on a page that they accept, the server's masks
 *	  stay inside it too, and raise no error.
 *
 * The masks exist only in the server's executable.  So this is a library that
 * is preloaded into it, and fuzzes in place of its main().  No server has been
 * set up then, so an error ends the process, which libFuzzer reports.
 */
#include "postgres.h"

#include "access/gist.h"
#include "access/spgist_private.h"

#include "fuzz_rows.h"
#include "guarded.h"
#include "page/descent.h"
#include "page/mask.h"
#include "page/rules.h"

extern int LLVMFuzzerRunDriver(int *argc, char ***argv,
							   int (*target)(const uint8 *data, size_t size));

static char *masked;

static void
judge(const char *page, BlockNumber block, bool checksums, BgvLayout layout)
{
	static const char zeros[BLCKSZ];
	BgvPageState state = BGV_PAGE_SOUND;

	bgv_judge_pages(page, block, 1, checksums, layout, &state);
	if ((state == BGV_PAGE_ZERO) != (memcmp(page, zeros, BLCKSZ) == 0))
		abort();
	if (layout != BGV_LAYOUT_UNKNOWN &&
		bgv_page_mask(page, block, layout, masked) != (state == BGV_PAGE_SOUND))
		abort();
	if (layout != BGV_LAYOUT_UNKNOWN && state == BGV_PAGE_SOUND)
		try_rows(page, block, layout);
}

/* Landmarks are picked from any damage, and sought in any page. */
static void
trace_descent(const char *page, const char *damaged, BlockNumber block,
			  BgvLayout layout)
{
	BgvLandmarks landmarks = {0};

	bgv_landmarks_pick(&landmarks, page, damaged, block, layout);
	(void) bgv_landmarks_show_descent(&landmarks, page, block, layout,
									  FirstNormalTransactionId);
	if (bgv_header_is_sane(page))
		(void) bgv_fingerprint_of(page, block, layout, 0);
}

/* Chance seldom makes a page good enough for its interior to be examined. */
static void
mend_header(char *page, BgvLayout layout)
{
	PageHeader header = (PageHeader) page;

	header->pd_flags &= PD_VALID_FLAG_BITS;
	header->pd_special = BLCKSZ - MAXALIGN(bgv_layouts[layout].special_size);
	header->pd_upper %= header->pd_special + 1;
	header->pd_lower %= header->pd_upper + 1;
	header->pd_pagesize_version = BLCKSZ | PG_PAGE_LAYOUT_VERSION;
	if (layout == BGV_LAYOUT_GIST)
		GistPageGetOpaque(page)->gist_page_id = GIST_PAGE_ID;
	if (layout == BGV_LAYOUT_SPGIST)
		SpGistPageGetOpaque(page)->spgist_page_id = SPGIST_PAGE_ID;
}

/*
 * The input's halves go to the page's two ends, as a page fills from both.  No
 * rule reads the LSN, so its bytes choose the layout and the block.
 */
static int
try_page(const uint8 *data, size_t size)
{
	char *page = calloc(1, BLCKSZ);
	char *newer = malloc(BLCKSZ);
	size_t half = Min(size, BLCKSZ) / 2;
	BgvLayout layout = half > 1 ? data[0] % BGV_LAYOUTS : BGV_LAYOUT_HEAP;
	BlockNumber block = half > 1 ? data[1] % 4 : 0;

	memcpy(page, data, half);
	memcpy(page + BLCKSZ - half, data + size - half, half);
	judge(page, size, true, BGV_LAYOUT_UNKNOWN);
	judge(page, block, false, layout);
	memcpy(newer, page, BLCKSZ);
	mend_header(page, layout);
	judge(page, block, false, layout);
	trace_descent(page, newer, block, layout);
	trace_descent(newer, page, block, layout);

	/* A later LSN alone does not make a page stale. */
	memcpy(newer, page, BLCKSZ);
	PageSetLSN((Page) newer, PG_UINT64_MAX);
	if (bgv_page_is_stale(page, newer, block, layout))
		abort();
	free(newer);
	free(page);
	return 0;
}

/* This object is linked last, so the other constructors have run. */
static __attribute__((constructor)) void
fuzz(int argc, char **argv)
{
	/* The symbolizer is another program, and lacks the masks. */
	unsetenv("LD_PRELOAD");
	masked = guarded_page();
	exit(LLVMFuzzerRunDriver(&argc, &argv, try_page));
}
