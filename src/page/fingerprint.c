/*
 * fingerprint.c
 *	  Takes and compares fingerprints.  Pure functions.
 *
 * Every change to a page's masked image raises its LSN.  So a page whose LSN is
 * not after a witness's redo pointer is the version that the witness saw, and
 * must have its fingerprint.  If it has not, its bits have rotted, or it is an
 * older version, or it belongs elsewhere.
 */
#include "postgres.h"

#include "page/checksum.h"
#include "page/fingerprint.h"
#include "page/header.h"
#include "page/mask.h"

/*
 * Vacuum can truncate a heap page that has no line pointer in use without
 * touching anything first.  Its loss would look the same, and lose nothing.
 */
static bool
holds_data(const char *page, BgvLayout layout)
{
	const PageHeaderData *header = bgv_page_header(page);
	int items = PageGetMaxOffsetNumber((Page) page);

	if (layout != BGV_LAYOUT_HEAP)
		return true;
	for (int i = 0; i < items; i++)
	{
		if (ItemIdIsUsed(&header->pd_linp[i]))
			return true;
	}
	return false;
}

/* The header must be sane.  A malformed page gets no sums. */
BgvFingerprint
bgv_fingerprint_of(const char *page, BlockNumber block, BgvLayout layout,
				   uint32 sum)
{
	BgvFingerprint print = {.raw = BGV_PRINT_SEEN};
	PGAlignedBlock masked;

	if (bgv_page_is_blank(page))
		return print;
	if (holds_data(page, layout))
		print.raw |= BGV_PRINT_HAS_DATA;
	if (bgv_page_has_fingerprint(layout, block) &&
		bgv_page_mask(page, block, layout, masked.data))
	{
		print.raw |= BGV_PRINT_HAS_SUMS | (sum & ~BGV_PRINT_FLAGS);
		bgv_checksum_pages(masked.data, block, 1, &print.masked);
	}
	return print;
}

static bool
are_same_version(BgvFingerprint a, BgvFingerprint b)
{
	return (a.raw & b.raw & BGV_PRINT_HAS_SUMS) != 0 && a.masked == b.masked;
}

/* "now" is the page's fingerprint.  Blanking a page resets its LSN. */
bool
bgv_witness_contradicts(const BgvWitness *witness, const char *page,
						BlockNumber block, BgvFingerprint now)
{
	BgvFingerprint seen = bgv_witness_print(witness, block);

	return bgv_print_has(seen, BGV_PRINT_HAS_SUMS) &&
		   !are_same_version(seen, now) &&
		   bgv_page_lsn(page) <= witness->redo && !bgv_page_is_blank(page);
}

/* For one page with a sane header.  The witness may be NULL. */
BgvTestimony
bgv_witness_compare(const BgvWitness *witness, const char *page,
					BlockNumber block, BgvLayout layout)
{
	BgvFingerprint now = bgv_fingerprint_of(page, block, layout, 0);

	if (are_same_version(bgv_witness_print(witness, block), now))
		return BGV_WITNESS_AGREES;
	return bgv_witness_contradicts(witness, page, block, now)
			   ? BGV_WITNESS_DISAGREES
			   : BGV_WITNESS_SILENT;
}
