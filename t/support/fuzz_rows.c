/*
 * fuzz_rows.c
 *	  On any page whose structure is sound, the rules for rows, entries and
 *links stay inside it, and so does each value and row pointer that they give.
 *
 * No rule reads the LSN, so its last bytes choose the columns.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "common/pg_lzcompress.h"

#include "compat.h"
#include "fuzz_rows.h"
#include "page/entries.h"
#include "page/heaprows.h"
#include "page/links.h"

#define COLUMNS 4

static const BgvShape some_shapes[] = {
	{4, 4, true},
	{-1, 4, false},
	{-1, 4, false, BGV_CONTENT_NUMERIC},
	{-1, 4, false, BGV_CONTENT_JSONB},
	{-1, 4, false, BGV_CONTENT_ARRAY, 4, 4, INT4OID},
	{-1, 4, false, BGV_CONTENT_ARRAY, -1, 4, TEXTOID},
	{8, 8, true},
	{1, 1, true},
	{16, 8, false},
	{-2, 1, false},
};

static BgvXactState
state_of(TransactionId xid, bool hinted_committed)
{
	return hinted_committed || xid % 4 > 1 ? BGV_XACT_COMMITTED
		   : xid % 4 > 0				   ? BGV_XACT_ABORTED
										   : BGV_XACT_RUNNING;
}

static TransactionId
updater_of(MultiXactId multi, uint16 infomask)
{
	return multi - 1;
}

static void
require_inside(const char *page, const void *start, size_t length)
{
	if ((const char *) start < page ||
		(const char *) start + length > page + BLCKSZ)
		abort();
}

static void
require_values_inside(const char *page, const BgvShape *shapes,
					  const Datum *values, const bool *nulls, int count)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = DatumGetPointer(values[i]);

		if (nulls[i] || shapes[i].by_value)
			continue;
		require_inside(page, value,
					   shapes[i].length > 0		? (size_t) shapes[i].length
					   : shapes[i].length == -1 ? VARSIZE_ANY(value)
												: strlen(value) + 1);
	}
}

static void
try_heap(const char *page, BlockNumber block, const BgvShape *shapes)
{
	BgvXacts xacts = {FirstNormalTransactionId,
					  PG_INT32_MAX,
					  1,
					  PG_INT32_MAX,
					  state_of,
					  updater_of};
	Datum values[COLUMNS];
	bool nulls[COLUMNS];
	BgvValues row = {values, nulls};
	BgvRows rows;

	if (bgv_rows_fault(page, block, &xacts, &rows) != NULL)
		return;
	(void) bgv_map_bits_fault(page, &rows, 3, true);
	for (int offset = 1; offset <= rows.count; offset++)
	{
		if (rows.live[offset] != InvalidOffsetNumber &&
			(!bgv_is_chain_root(page, offset) ||
			 rows.fates[rows.live[offset]] != BGV_ROW_LIVE))
			abort();
		if (rows.fates[offset] != BGV_ROW_NONE &&
			bgv_row_values_fault(page, offset, shapes, COLUMNS, &row) == NULL)
			require_values_inside(page, shapes, values, nulls, row.count);
	}
}

static void
try_btree(const char *page, BlockNumber block, const BgvKeyShape *shape)
{
	BgvEntry entry;

	if (block == BTREE_METAPAGE)
		(void) bgv_btree_meta_fault(page);
	if (block == BTREE_METAPAGE || bgv_btree_page_fault(page) != NULL ||
		P_IGNORE(bgv_btree_opaque(page)))
		return;
	for (int offset = 1; offset <= bgv_item_count(page); offset++)
	{
		if (bgv_btree_entry_fault(page, offset, shape, &entry) != NULL)
			continue;
		require_values_inside(page, shape->shapes, entry.values, entry.nulls,
							  entry.columns);
		if (entry.tid_count > 0)
			require_inside(page, entry.tids,
						   entry.tid_count * sizeof(ItemPointerData));
	}
}

static void
try_gin_keys(const char *page, const BgvKeyShape *shape)
{
	BgvEntry entry;
	int column;
	int category;

	for (int offset = 1; offset <= bgv_item_count(page); offset++)
	{
		if (bgv_gin_entry_fault(page, offset, shape, &entry, &column,
								&category) == NULL)
			require_values_inside(page, &shape->shapes[column], entry.values,
								  entry.nulls, 1);
	}
}

/* Any sound page of the layout can be what a link leads to. */
static void
follow_link(const BgvLink *link, void *page)
{
	if (link->fits != NULL)
		(void) link->fits(link, page);
}

static void
read_row(const ItemPointerData *tid, void *page)
{
	static volatile int64 number;

	number = bgv_tid_number(tid);
	(void) number;
}

/* What passes, the server can decompress; and all that it compresses passes. */
static void
try_pglz(const char *page)
{
	static char packed[PGLZ_MAX_OUTPUT(BLCKSZ)];
	static char plain[BLCKSZ];
	const char *data = page + bgv_page_header(page)->pd_upper;
	int size = BLCKSZ - bgv_page_header(page)->pd_upper;
	int length = pglz_compress(data, size, packed, PGLZ_strategy_always);

	if (length <= 0)
		return;
	if (!bgv_pglz_is_whole((uint8 *) packed, length, size))
		abort();
	packed[bgv_page_header(page)->pd_checksum % length] ^= page[2] | 1;
	if (bgv_pglz_is_whole((uint8 *) packed, length, size) &&
		pglz_decompress(packed, length, plain, size, true) != size)
		abort();
}

void
try_rows(const char *page, BlockNumber block, BgvLayout layout)
{
	const uint8 *choices = (const uint8 *) page + 2;
	BgvKeyShape shape = {.columns = choices[0] % COLUMNS + 1,
						 .tid_is_key = choices[1] % 2 == 0};
	BgvLinkVisitor visitor = {follow_link, read_row, (void *) page};

	shape.key_columns = shape.columns - choices[1] / 2 % shape.columns;
	for (int i = 0; i < COLUMNS; i++)
		shape.shapes[i] = some_shapes[choices[2 + i] % lengthof(some_shapes)];
	if (layout == BGV_LAYOUT_HEAP && block == 0)
		try_pglz(page);
	if (layout == BGV_LAYOUT_HEAP)
		try_heap(page, block, shape.shapes);
	else if (layout == BGV_LAYOUT_BTREE)
		try_btree(page, block, &shape);
	else if (layout == BGV_LAYOUT_GIN && bgv_is_gin_entry_page(page))
		try_gin_keys(page, &shape);
	(void) bgv_visit_links(page, block, layout, &visitor);
}
