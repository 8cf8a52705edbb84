/*
 * classfile.c
 *	  Reads a database's pg_class from private copies of its pages, which spares
 *	  a pass the start of a visitor.  Runs in the sweeper.
 *
 * This is a screen: it gives up at anything unusual, and no finding rests on
 *it. What matters is that it misses no relation.  A row's versions move only by
 * changes that stamp the old page, so if no copy is newer than the start of the
 * reading, each relation that existed by then has all its versions in the
 * copies.  A snapshot from afterwards sees one of them, unless a later
 * transaction has dropped the relation.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_tablespace_d.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "db/transaction.h"
#include "io/buffers.h"
#include "io/ownfile.h"
#include "io/walposition.h"
#include "judge/classfile.h"
#include "judge/look.h"
#include "page/structure.h"

/* Beside a larger pg_class, a visitor's start costs little. */
#define MAX_PAGES BGV_CHUNK_PAGES

/* The layout of pg_filenode.map, which the server keeps to itself. */
typedef struct RelationMap
{
	int32 magic;
	int32 count;
	struct
	{
		Oid relid;
		Oid number;
	} entries[(BGV_RELMAP_CRC_OFFSET - 2 * sizeof(int32)) / (2 * sizeof(Oid))];
} RelationMap;

typedef struct Reading
{
	const BgvDatabase *database;
	RelationMap local_map;
	RelationMap shared_map;
	char *pages;
	BgvClassRows *rows;
	MemoryContext memory;
	bool gave_up;
} Reading;

static bool
read_map(Oid database, Oid tablespace, RelationMap *map)
{
	char directory[BGV_PATH_SIZE];
	StringInfoData contents;
	bool sound;

	bgv_directory_path(database, tablespace, directory);
	sound = bgv_read_file(psprintf("%s/pg_filenode.map", directory), BLCKSZ,
						  &contents) == 0 &&
			bgv_crc_fault(&contents, sizeof(*map), 0, sizeof(*map)) == NULL;
	if (sound)
		memcpy(map, contents.data, sizeof(*map));
	return sound && (uint32) map->count <= lengthof(map->entries);
}

static Oid
mapped_number(const RelationMap *map, Oid relid)
{
	for (int i = 0; i < map->count; i++)
	{
		if (map->entries[i].relid == relid)
			return map->entries[i].number;
	}
	return InvalidOid;
}

/*
 * A page that has no buffer has all its changes in the file.  So the buffers
 * are looked at first; the other way round, an eviction could slip between.
 */
static bool
copy_pages(Reading *reading, const BgvFork *fork, int count)
{
	char *from_file = bgv_nth_page(reading->pages, MAX_PAGES);
	bool buffered[MAX_PAGES];
	bool all_buffered = true;
	BgvChunk chunk;

	for (int i = 0; i < count; i++)
	{
		buffered[i] =
			bgv_buffer_copy(fork, i, bgv_nth_page(reading->pages, i)) !=
			BGV_BUFFER_ABSENT;
		all_buffered &= buffered[i];
	}
	if (all_buffered)
		return true;
	bgv_chunk_init(&chunk, fork, 0, count, from_file);
	bgv_chunk_read_part(&chunk, 0, count, BGV_READ_CACHED);
	bgv_judge_pages(from_file, 0, count, DataChecksumsEnabled(),
					BGV_LAYOUT_UNKNOWN, chunk.states);
	for (int i = 0; i < count; i++)
	{
		if (buffered[i])
			continue;
		if (chunk.states[i] != BGV_PAGE_SOUND &&
			chunk.states[i] != BGV_PAGE_ZERO)
			return false;
		memcpy(bgv_nth_page(reading->pages, i), bgv_nth_page(from_file, i),
			   BLCKSZ);
	}
	return true;
}

static bool
has_committed(TransactionId xid, bool hinted, Snapshot snapshot)
{
	return !XidInMVCCSnapshot(xid, snapshot) &&
		   (hinted || TransactionIdDidCommit(xid));
}

/* The server's own test would set hints, for which it needs the buffer. */
static bool
is_visible(Reading *reading, HeapTupleHeader tuple, Snapshot snapshot)
{
	uint16 flags = tuple->t_infomask;
	bool undeleted =
		(flags & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(flags);

	if ((flags & HEAP_MOVED) || (!undeleted && (flags & HEAP_XMAX_IS_MULTI)))
		reading->gave_up = true;
	if (reading->gave_up || HeapTupleHeaderXminInvalid(tuple))
		return false;
	return has_committed(HeapTupleHeaderGetXmin(tuple),
						 HeapTupleHeaderXminCommitted(tuple), snapshot) &&
		   (undeleted ||
			!has_committed(HeapTupleHeaderGetRawXmax(tuple),
						   (flags & HEAP_XMAX_COMMITTED) != 0, snapshot));
}

static void
add_row(Reading *reading, Form_pg_class form)
{
	MemoryContext transaction_memory = MemoryContextSwitchTo(reading->memory);

	if (!OidIsValid(form->reltablespace))
		form->reltablespace = reading->database->tablespace;
	if (RELKIND_HAS_STORAGE(form->relkind) && !OidIsValid(form->relfilenode))
	{
		form->relfilenode = mapped_number(
			form->relisshared ? &reading->shared_map : &reading->local_map,
			form->oid);
		reading->gave_up |= !OidIsValid(form->relfilenode);
	}
	reading->gave_up |=
		form->relisshared != (form->reltablespace == GLOBALTABLESPACE_OID);
	reading->rows->forms = lappend(reading->rows->forms, form);
	MemoryContextSwitchTo(transaction_memory);
}

static void
collect_rows(void *argument)
{
	Reading *reading = argument;
	Snapshot snapshot = GetTransactionSnapshot();

	for (int i = 0; i < reading->rows->pages; i++)
	{
		Page page = bgv_nth_page(reading->pages, i);

		for (int offset = FirstOffsetNumber;
			 offset <= (int) PageGetMaxOffsetNumber(page); offset++)
		{
			ItemId item = PageGetItemId(page, offset);
			HeapTupleHeader tuple;

			if (!ItemIdIsNormal(item))
				continue;
			tuple = (HeapTupleHeader) PageGetItem(page, item);
			if (ItemIdGetLength(item) < tuple->t_hoff + CLASS_TUPLE_SIZE)
				reading->gave_up = true;
			if (is_visible(reading, tuple, snapshot))
				add_row(reading,
						(Form_pg_class) ((char *) tuple + tuple->t_hoff));
		}
	}
}

/* Returns false if a visitor is needed.  The rows last until the next call. */
bool
bgv_read_class_file(const BgvDatabase *database, BgvClassRows *rows)
{
	static char *pages;
	Reading reading = {database, .rows = rows, .memory = CurrentMemoryContext};
	BgvSegment segment = {{database->oid, database->tablespace}};
	XLogRecPtr started_at = bgv_wal_end();

	if (pages == NULL)
		pages =
			MemoryContextAlloc(TopMemoryContext, (Size) 2 * MAX_PAGES * BLCKSZ);
	reading.pages = pages;
	*rows = (BgvClassRows){NIL};
	if (!read_map(database->oid, database->tablespace, &reading.local_map) ||
		!read_map(InvalidOid, GLOBALTABLESPACE_OID, &reading.shared_map))
		return false;
	segment.fork.number = mapped_number(&reading.local_map, RelationRelationId);
	if (bgv_stat_segment(&segment) != 0 || segment.blocks == 0 ||
		segment.blocks > MAX_PAGES)
		return false;
	rows->pages = (int) segment.blocks;
	if (!copy_pages(&reading, &segment.fork, rows->pages))
		return false;
	for (int i = 0; i < rows->pages; i++)
	{
		char *page = bgv_nth_page(pages, i);

		if (bgv_page_lsn(page) > started_at ||
			(!PageIsNew(page) &&
			 bgv_structure_fault(page, i, BGV_LAYOUT_HEAP) != NULL))
			return false;
	}
	return bgv_run_in_transaction(collect_rows, &reading) == NULL &&
		   !reading.gave_up;
}
