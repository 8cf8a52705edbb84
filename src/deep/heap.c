/*
 * heap.c
 *	  Scans a table: holds its rows, their values and the visibility map to
 *	  their rules, and marks the rows for the indexes.  Runs in steps.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/memutils.h"

#include "page/vismap.h"
#include "deep/closing.h"
#include "deep/keys.h"
#include "deep/matches.h"
#include "deep/rowmap.h"
#include "deep/unpack.h"

/* Chunks of one value that are read between looks at the clock. */
#define CHUNKS_AT_ONCE 64

/* In a doubt: the value is not at fault in any one chunk. */
#define WHOLE_VALUE (-1)

/* A value in the TOAST table that is still to be read. */
typedef struct PendingValue
{
	OffsetNumber offset;
	int column;
	BgvToastRead read;
} PendingValue;

typedef struct RowScan
{
	BlockNumber *next;
	BlockNumber rules_from; /* earlier blocks are read only to be marked */
	BlockNumber block;
	BlockNumber blocks;

	/* Those of the block before. */
	int pointer_count;
	int pointers_done;
	PendingValue pointers[BLCKSZ / sizeof(struct varatt_external)];
	StringInfo bytes;
} RowScan;

static const char *
describe_fault(BlockNumber block, OffsetNumber offset, int column,
			   const char *fault)
{
	if (column < 0)
		return psprintf("row (%u,%u) %s", block, offset, fault);
	return psprintf("column %d of row (%u,%u) %s", column + 1, block, offset,
					fault);
}

static const char *
judge_page(BgvCheck *check, BgvDoubt *doubt)
{
	BgvFile *file = &check->table->heap.file;
	const char *page = bgv_file_read(file, doubt->block);
	const char *fault;
	BgvRows rows;

	/* Whether such a page has lost its rows is for the sweep to say. */
	if (page == NULL)
		return bgv_file_page_is_empty(file) ? NULL : file->fault;
	doubt->future_xid = bgv_first_future_xid(page, ReadNextTransactionId());
	fault = bgv_judge_rows(check, page, doubt->block, &rows);
	if (fault != NULL)
		return describe_fault(doubt->block, rows.culprit, -1, fault);
	for (int offset = 1; offset <= rows.count; offset++)
	{
		if (rows.fates[offset] >= BGV_ROW_DELETED &&
			(fault = bgv_row_decode(check, page, offset)) != NULL)
			return describe_fault(doubt->block, offset, check->row.count,
								  fault);
	}
	return NULL;
}

/*
 * A standby's all-frozen bit is cleared for a locker only if the primary's
 * was set, and the primary may have lost its own in a crash.
 */
static const char *
map_fault(BgvCheck *check, const char *page, BlockNumber block,
		  const BgvRows *rows)
{
	const char *map =
		bgv_file_read(&check->table->map.file, block / BGV_VM_BLOCKS_PER_PAGE);

	return map == NULL ? NULL
					   : bgv_map_bits_fault(page, rows, bgv_vm_bits(map, block),
											!RecoveryInProgress());
}

static const char *
judge_map(BgvCheck *check, BgvDoubt *doubt)
{
	BlockNumber block = doubt->other_block;
	const char *page = bgv_file_read(&check->table->heap.file, block);
	const char *fault;
	BgvRows rows;

	if (page == NULL || bgv_judge_rows(check, page, block, &rows) != NULL ||
		(fault = map_fault(check, page, block, &rows)) == NULL)
		return NULL;
	return psprintf("block %u of the table %s", block, fault);
}

static bool
is_pointer(const BgvCheck *check, int column)
{
	return !check->row.nulls[column] &&
		   check->table->shapes[column].length == -1 &&
		   VARATT_IS_EXTERNAL(DatumGetPointer(check->row.values[column]));
}

/* Looks at the doubted chunk alone, as a value can have half a million. */
static const char *
judge_pointer(BgvCheck *check, BgvDoubt *doubt)
{
	const char *page = bgv_file_read(&check->table->heap.file, doubt->block);
	OffsetNumber offset = doubt->tid.ip_posid;
	bool whole = doubt->chunk == WHOLE_VALUE;
	const char *fault;
	BgvToastRead read;
	BgvRows rows;
	Datum value;

	if (page == NULL ||
		bgv_judge_rows(check, page, doubt->block, &rows) != NULL)
		return NULL;
	bgv_watch_page(check, doubt->block, page, &rows);
	if (offset > rows.count || rows.fates[offset] != BGV_ROW_LIVE ||
		bgv_row_decode(check, page, offset) != NULL ||
		!is_pointer(check, doubt->column))
		return NULL;
	bgv_toast_begin(&read, check->row.values[doubt->column],
					whole ? makeStringInfo() : NULL);
	if (whole && read.bytes == NULL)
		return NULL;
	read.next_chunk = Max(doubt->chunk - 1, 0);
	fault = bgv_toast_read(check, &read, whole ? PG_INT32_MAX : 3);
	if (fault == NULL && whole)
		fault = bgv_toast_value(&read, &check->table->shapes[doubt->column],
								&value);
	return fault == NULL
			   ? NULL
			   : describe_fault(doubt->block, offset, doubt->column, fault);
}

static void
read_pointer(BgvCheck *check, RowScan *scan)
{
	PendingValue *pointer = &scan->pointers[scan->pointers_done];
	BgvToastRead *read = &pointer->read;
	BgvDoubt doubt = {judge_pointer, &check->table->heap, scan->block - 1,
					  .tid.ip_posid = pointer->offset,
					  .column = pointer->column};
	bool is_sound = bgv_toast_read(check, read, CHUNKS_AT_ONCE) == NULL;

	doubt.chunk = is_sound ? WHOLE_VALUE : read->next_chunk;
	if (is_sound && read->is_whole && read->bytes != NULL)
		is_sound = bgv_toast_value_is_sound(
			read, &check->table->shapes[pointer->column]);
	if (!is_sound)
		bgv_raise_doubt(check, doubt);
	scan->pointers_done += !is_sound || read->is_whole;
}

/* Only what can be wrong inside is worth putting together. */
static int
note_pointers(const BgvCheck *check, RowScan *scan, OffsetNumber offset,
			  int count)
{
	for (int i = 0; i < check->row.count; i++)
	{
		PendingValue *pointer = &scan->pointers[count];

		if (count == lengthof(scan->pointers) || !is_pointer(check, i))
			continue;
		pointer->offset = offset;
		pointer->column = i;
		bgv_toast_begin(&pointer->read, check->row.values[i], scan->bytes);
		if (!VARATT_EXTERNAL_IS_COMPRESSED(pointer->read.pointer) &&
			check->table->shapes[i].content == BGV_CONTENT_OPAQUE)
			pointer->read.bytes = NULL;
		count++;
	}
	return count;
}

/* Marks the place that the entries of check->row point at. */
static void
mark_live_row(BgvCheck *check, uint32 place)
{
	const BgvRowMap *map = check->rows;

	for (int i = 0; i < map->column_count; i++)
	{
		BgvIndex *index = map->columns[i].index;
		BgvKeyResult result = BGV_KEY_UNKNOWN;
		uint16 *mark = &map->columns[i].marks[place];
		BgvEntry key;

		if (index != NULL && !index->subject.is_gone)
			result = bgv_row_key(check, index, &key);
		if (result == BGV_KEY_MADE)
			*mark = bgv_rowmap_key_mark(map, bgv_key_hash(index, &key)) |
					BGV_MARK_AWAITED;
		else
			*mark = result == BGV_KEY_UNKNOWN ? BGV_MARK_ANY_KEY
											  : BGV_MARK_UNWANTED;
	}
}

static void
mark_other_places(const BgvRowMap *map, const char *page, const BgvRows *rows,
				  OffsetNumber *roots)
{
	uint32 before = map->starts[map->count] - 1;

	for (int offset = 1; offset <= rows->count; offset++)
	{
		uint16 mark;

		roots[rows->live[offset]] = offset;
		if (rows->live[offset] != InvalidOffsetNumber)
			continue;
		if (!bgv_is_chain_root(page, offset))
			mark = BGV_MARK_NO_ROW;
		else if (bgv_row_is_being_deleted(page, rows, offset))
			mark = BGV_MARK_DELETING;
		else
			mark = BGV_MARK_NOT_LIVE;
		for (int i = 0; i < map->column_count; i++)
			map->columns[i].marks[before + offset] = mark;
	}
}

/* Returns false if the page is in doubt. */
static bool
screen_rows(BgvCheck *check, RowScan *scan, const char *page,
			const BgvRows *rows, bool marking)
{
	const BgvRowMap *map = check->rows;
	bool with_rules = scan->block >= scan->rules_from;
	OffsetNumber roots[MaxHeapTuplesPerPage + 1] = {0};
	int pointers = 0;

	if (marking)
		mark_other_places(map, page, rows, roots);
	for (int offset = 1; offset <= rows->count; offset++)
	{
		if (rows->fates[offset] < BGV_ROW_DELETED)
			continue;

		/* Unpacked, the values of one page can take hundreds of megabytes. */
		MemoryContextReset(check->scratch);
		if (bgv_row_decode(check, page, offset) != NULL)
			return false;
		if (check->row.any_packed && with_rules && check->reads_toast &&
			rows->fates[offset] == BGV_ROW_LIVE)
			pointers = note_pointers(check, scan, offset, pointers);
		if (roots[offset] != InvalidOffsetNumber)
			mark_live_row(check, map->starts[map->count] + roots[offset] - 1);
	}
	if (with_rules && !check->table->map.is_finished &&
		map_fault(check, page, scan->block, rows) != NULL)
		bgv_raise_doubt(check, (BgvDoubt){judge_map, &check->table->map,
										  InvalidBlockNumber,
										  .other_block = scan->block});
	scan->pointer_count = pointers;
	scan->pointers_done = 0;
	return true;
}

static void
screen_page(BgvCheck *check, RowScan *scan)
{
	BgvFile *file = &check->table->heap.file;
	const char *page = bgv_file_read(file, scan->block);
	BgvRows rows;
	bool is_sound =
		page != NULL ? bgv_judge_rows(check, page, scan->block, &rows) == NULL
					 : bgv_file_page_is_empty(file);
	int count = is_sound && page != NULL ? rows.count : 0;
	bool marking = bgv_rowmap_make_room(check->rows, scan->block, count);

	if (is_sound && page != NULL)
		is_sound = screen_rows(check, scan, page, &rows, marking);
	if (marking)
		bgv_rowmap_end_page(check->rows, count, is_sound);
	if (is_sound)
		bgv_watch_page(check, scan->block, page, &rows);
	check->met_unjudged_page |= !is_sound;
	if (!is_sound && scan->block >= scan->rules_from)
		bgv_raise_doubt(
			check, (BgvDoubt){judge_page, &check->table->heap, scan->block});
}

static bool
scan_step(BgvCheck *check, void *state)
{
	RowScan *scan = state;
	const BgvRowMap *map = check->rows;

	do
	{
		if (scan->pointers_done < scan->pointer_count)
		{
			read_pointer(check, scan);
			continue;
		}
		if (scan->next != NULL)
			*scan->next = Max(*scan->next, scan->block);
		if (scan->block < scan->rules_from)
			scan->block = map->is_full ? scan->rules_from
									   : Min(scan->rules_from,
											 Max(scan->block, map->first));
		if (scan->block >= scan->blocks)
			return true;
		screen_page(check, scan);
		check->table->heap.blocks_done = ++scan->block;
	} while (!bgv_step_is_over(check));
	return false;
}

/*
 * Fills check->rows.  With "next", also applies the rules from that block on,
 * and keeps it at the first that is still to be done.
 */
void
bgv_scan_rows(BgvCheck *check, BlockNumber blocks, BlockNumber *next)
{
	RowScan *scan = palloc(sizeof(RowScan));

	scan->next = next;
	scan->rules_from = next != NULL ? *next : InvalidBlockNumber;
	scan->block = 0;
	scan->blocks = blocks;
	scan->pointer_count = scan->pointers_done = 0;
	scan->bytes = makeStringInfo();
	if (blocks > 0)
		(void) bgv_run_steps(check, &check->table->heap, scan_step, scan);
	pfree(scan->bytes->data);
	pfree(scan);
}
