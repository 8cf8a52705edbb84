/*
 * masks.c
 *	  Test-only functions that try the masks on real pages.  Each takes a page,
 *	  its block number, and its relation's relkind and relam.
 */
#include "postgres.h"

#include "access/ginblock.h"
#include "access/hash.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/pg_type_d.h"
#include "utils/array.h"

#include "compat.h"
#include "guarded.h"
#include "page/header.h"
#include "page/mask.h"
#include "sample.h"

typedef struct RealPage
{
	PGAlignedBlock bytes;
	BlockNumber block;
	BgvLayout layout;
} RealPage;

static void
get_page(FunctionCallInfo fcinfo, RealPage *page)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);

	if (VARSIZE_ANY_EXHDR(bytes) != BLCKSZ)
		elog(ERROR, "not a page");
	memcpy(page->bytes.data, VARDATA_ANY(bytes), BLCKSZ);
	page->block = PG_GETARG_INT32(1);
	page->layout = bgv_layout_of_class(PG_GETARG_CHAR(2), PG_GETARG_OID(3));
}

/* The result is valid until the next call. */
static const char *
mask(const RealPage *page)
{
	static char *masked;

	if (masked == NULL)
		masked = guarded_page();
	return bgv_page_mask(page->bytes.data, page->block, page->layout, masked)
			   ? masked
			   : NULL;
}

static void
mask_healthy(const RealPage *page, char *image)
{
	const char *masked = mask(page);

	if (masked == NULL)
		elog(ERROR, "healthy block %u cannot be masked", page->block);
	memcpy(image, masked, BLCKSZ);
}

/* Returns NULL for a page that has no fingerprint. */
PG_FUNCTION_INFO_V1(masked_image);
Datum
masked_image(PG_FUNCTION_ARGS)
{
	bytea *image = palloc(VARHDRSZ + BLCKSZ);
	RealPage page;

	get_page(fcinfo, &page);
	if (PageIsNew(page.bytes.data))
		PG_RETURN_NULL();
	SET_VARSIZE(image, VARHDRSZ + BLCKSZ);
	mask_healthy(&page, VARDATA(image));
	if (bgv_page_is_blank(page.bytes.data) ||
		!bgv_page_has_fingerprint(page.layout, page.block))
		PG_RETURN_NULL();
	PG_RETURN_BYTEA_P(image);
}

#define IN_FIELD(at, type, field)                                              \
	((size_t) (at) -offsetof(type, field) < sizeof(((type *) 0)->field))

static bool
is_free_space(const RealPage *page, size_t at)
{
	const PageHeaderData *header = bgv_page_header(page->bytes.data);
	char *bytes = (char *) page->bytes.data;

	if (page->layout == BGV_LAYOUT_GIN && GinPageIsDeleted(bytes))
		return true;
	if (page->layout == BGV_LAYOUT_HASH &&
		((HashPageOpaque) PageGetSpecialPointer(bytes))->hasho_flag ==
			LH_UNUSED_PAGE)
		return true;
	return at >= header->pd_lower && at < header->pd_upper;
}

static bool
is_row_hint(const char *page, size_t at, int bit)
{
	const uint16 hints = HEAP_XMIN_FROZEN | HEAP_XMAX_COMMITTED |
						 HEAP_XMAX_INVALID | HEAP_COMBOCID | HEAP_MOVED;
	uint16 flipped = 0;

	for (int i = 0; i < PageGetMaxOffsetNumber((Page) page); i++)
	{
		const ItemIdData *item = &bgv_page_header(page)->pd_linp[i];
		size_t inside = at - item->lp_off;

		if (!ItemIdIsNormal(item) || inside >= MAXALIGN(item->lp_len))
			continue;
		if (!IN_FIELD(inside, HeapTupleHeaderData, t_infomask))
			return inside >= item->lp_len ||
				   IN_FIELD(inside, HeapTupleHeaderData,
							t_choice.t_heap.t_field3);
		((uint8 *) &flipped)[at % sizeof(uint16)] = 1 << bit;
		return (flipped & hints) != 0;
	}
	return false;
}

/* The bits that the manual lists as uncovered, or a few more in an index. */
static bool
may_be_uncovered(const RealPage *page, size_t at, int bit)
{
	const char *bytes = page->bytes.data;
	const PageHeaderData *header = bgv_page_header(bytes);
	ItemIdData flipped = {0};

	if (is_free_space(page, at) || at < offsetof(PageHeaderData, pd_lower) ||
		IN_FIELD(at, PageHeaderData, pd_prune_xid) || at >= header->pd_special)
		return true;
	if (at < SizeOfPageHeaderData)
		return page->layout == BGV_LAYOUT_BTREE && page->block == 0;
	if (page->layout == BGV_LAYOUT_HEAP)
		return is_row_hint(bytes, at, bit);
	if (page->layout == BGV_LAYOUT_BTREE && page->block == 0)
		return IN_FIELD(at - SizeOfPageHeaderData, BTMetaPageData,
						btm_last_cleanup_num_heap_tuples);
	((uint8 *) &flipped)[at % sizeof(ItemIdData)] = 1 << bit;
	return at < header->pd_lower && flipped.lp_flags != 0 &&
		   (page->layout == BGV_LAYOUT_BTREE ||
			page->layout == BGV_LAYOUT_HASH || page->layout == BGV_LAYOUT_GIST);
}

enum
{
	FLIPS,
	FOUND,
	FLIPS_IN_USE,
	FOUND_IN_USE,
	FOUND_BY_RULES,
	TALLIES
};

/*
 * Also takes a seed and a count.  Flips that many bits, one at a time, and
 * raises an error if one goes unnoticed that should not.  Returns the tallies.
 */
PG_FUNCTION_INFO_V1(flip_bits);
Datum
flip_bits(PG_FUNCTION_ARGS)
{
	RealPage page;
	RealPage damaged;
	PGAlignedBlock healthy;
	int tallies[TALLIES] = {0};
	Datum values[TALLIES];

	get_page(fcinfo, &page);
	mask_healthy(&page, healthy.data);
	sample_seed((uint64) PG_GETARG_INT32(4) << 32 | page.block);
	for (int i = 0; i < PG_GETARG_INT32(5); i++)
	{
		size_t at = sample_below(BLCKSZ);
		int bit = sample_below(BITS_PER_BYTE);
		const char *masked;
		bool found;

		damaged = page;
		damaged.bytes.data[at] ^= 1 << bit;
		masked = mask(&damaged);
		found = masked == NULL || memcmp(masked, healthy.data, BLCKSZ) != 0;
		if (!found && !may_be_uncovered(&page, at, bit))
			elog(ERROR, "bit %d of byte %zu of block %u is not covered", bit,
				 at, page.block);
		tallies[FLIPS]++;
		tallies[FOUND] += found;
		tallies[FLIPS_IN_USE] += !is_free_space(&page, at);
		tallies[FOUND_IN_USE] += found && !is_free_space(&page, at);
		tallies[FOUND_BY_RULES] += masked == NULL;
	}
	for (int i = 0; i < TALLIES; i++)
		values[i] = Int32GetDatum(tallies[i]);
	PG_RETURN_ARRAYTYPE_P(construct_array(values, TALLIES, INT4OID,
										  sizeof(int32), true, TYPALIGN_INT));
}

/*
 * Also takes a seed and a count.  Overwrites what the masks trust with noise
 * that many times, and returns how often the page could still be masked.
 */
PG_FUNCTION_INFO_V1(garble);
Datum
garble(PG_FUNCTION_ARGS)
{
	RealPage page;
	int accepted = 0;

	get_page(fcinfo, &page);
	sample_seed((uint64) PG_GETARG_INT32(4) << 32 | page.block);
	for (int i = 0; i < PG_GETARG_INT32(5); i++)
	{
		RealPage damaged = page;
		uint16 *words = (uint16 *) damaged.bytes.data;

		for (int left = 1 + sample_below(4); left > 0; left--)
			words[(BLCKSZ / 2 - 8 + sample_below(48)) % (BLCKSZ / 2)] =
				sample_below(2) ? sample_word() : sample_below(PG_UINT16_MAX);
		accepted += mask(&damaged) != NULL;
	}
	PG_RETURN_INT32(accepted);
}
